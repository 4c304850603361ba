# Sourced by the other scripts: moves to the project's root, and sets $python to the project's own CPython.
# A script that sets needs_executors=1 first gets one that can run all the tests.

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

# Whether interpreter $1 will do: it is of a series in layouts/, has the GIL, and has executors if those are needed.
is_capable() {
    "$1" -I -c '
import os, sys
known = os.path.exists("layouts/%s/%d.%d.txt" % (os.uname().machine, *sys.version_info[:2]))
has_executors = sys.version_info >= (3, 15) and sys._jit.is_available()
sys.exit(not (known and "t" not in sys.abiflags and (has_executors or not sys.argv[1])))' "${needs_executors:-}" \
        >/dev/null 2>&1
}

# Makes .python: a virtual environment over an installed CPython if one will do, else a conda environment.
make_python() {
    local candidate manager
    if [[ -n ${PYTHON:-} ]] && ! is_capable "$PYTHON"; then
        echo "Passing over PYTHON=$PYTHON, which will not do." >&2
    fi
    for candidate in ${PYTHON:+"$PYTHON"} python3.15 python3.14 python3.13 python3 python; do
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
    die "uoplift needs CPython 3.13 to 3.15, and its tests need 3.15 built with --enable-experimental-jit=yes-off. Either" \
        "  - set PYTHON to such an interpreter, or" \
        "  - install micromamba, mamba or conda, and this script fetches one into .python."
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
if [[ -f .python/pyvenv.cfg ]] && ! is_capable "$python"; then
    echo "Replacing the virtual environment .python, whose interpreter will not do" >&2
    rm -rf .python
fi
[[ -e .python ]] || make_python
is_capable "$python" || die "$python will not do. Remove .python and run this again."
