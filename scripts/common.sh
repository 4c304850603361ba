# Sourced by the other scripts: moves to the project's root, and sets $python to the project's own CPython 3.15.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$PWD
python=$root/.python/bin/python

# Settings from the user's shell must not steer the build, redirect pip, or speed up a baseline.
unset PYTHONHOME PYTHONPATH UOPLIFT PIP_TARGET PIP_PREFIX
export PYTHON_JIT=0 PYTHONNOUSERSITE=1 PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0 PIP_DISABLE_PIP_VERSION_CHECK=1
export PYO3_PYTHON=$python PYO3_BUILD_EXTENSION_MODULE=1

die() {
    printf '%s\n' "$@" >&2
    exit 1
}

# Whether the JIT can attach to interpreter $1: a release in layouts/, with JIT support and the GIL.
is_capable() {
    "$1" -I -c '
import os, sys
known = os.path.exists("layouts/%s.txt" % sys.version.split()[0])
sys.exit(not (known and sys._jit.is_available() and "t" not in sys.abiflags))' >/dev/null 2>&1
}

# Makes .python: a virtual environment over an installed CPython if one will do, else a conda environment.
make_python() {
    local candidate manager
    if [[ -n ${PYTHON:-} ]] && ! is_capable "$PYTHON"; then
        echo "Passing over PYTHON=$PYTHON, which the JIT cannot attach to." >&2
    fi
    for candidate in ${PYTHON:+"$PYTHON"} python3.15 python3 python; do
        if is_capable "$candidate"; then
            echo "Making .python from $candidate" >&2
            "$candidate" -m venv .python >&2 && return
            rm -rf .python
        fi
    done
    for manager in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
        if command -v "$manager" >/dev/null; then
            echo "Making .python with $manager" >&2
            "$manager" create --yes --quiet --prefix "$root/.python" --override-channels --channel conda-forge \
                'python=3.15.1=*_cp315' pip >&2 && return
            rm -rf .python
        fi
    done
    die "uoplift needs CPython 3.15 with JIT support. Either" \
        "  - install micromamba, mamba or conda, and this script fetches one into .python, or" \
        "  - build 3.15.1 with --enable-experimental-jit=yes-off, and set PYTHON to it."
}

# Installs dependency groups of pyproject.toml into .python.
install_groups() {
    local group
    for group in "$@"; do
        "$python" -m pip install --quiet --root-user-action ignore --group "$group"
    done
}

# The release profile shares its compiled dependencies with scripts/build. Our own crates get their checks back.
cargo_test() {
    local crate checks=()
    for crate in uoplift uoplift-dsl; do
        checks+=(--config "profile.release.package.$crate.debug-assertions=true")
        checks+=(--config "profile.release.package.$crate.overflow-checks=true")
    done
    cargo test --workspace --release "${checks[@]}" "$@"
}

command -v cargo >/dev/null || die "uoplift needs Rust 1.95 or later: see https://rustup.rs"
[[ -e .python ]] || make_python
is_capable "$python" || die "The JIT cannot attach to $python. Remove .python and run this again."
