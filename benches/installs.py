"""Install what the benchmarks need, once: `installs.py` does it all ahead of time.

Everything goes under $BENCH_HOME, by default .python/bench. Each set of packages has a folder of its own, since they
want different releases of the same libraries.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
REQUIREMENTS = {
    "pyperformance": "requirements.txt",
    "cinderx": "requirements-cinderx.txt",
    "libraries": "requirements-libraries.txt",
    "numba": "requirements-numba.txt",
    "tools": "requirements-tools.txt",
    "web": "requirements-web.txt",
}


class InstallError(Exception):
    pass


def home() -> Path:
    return Path(os.environ.get("BENCH_HOME") or BENCHES.parent / ".python" / "bench").resolve()


def install(folder: Path, wanted: str, command: list[str]) -> Path:
    """Runs `command` to fill `folder`, unless a finished run has already put `wanted` there."""
    stamp = folder / ".installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return folder
    print(f"installing {folder}", file=sys.stderr, flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise InstallError(f"could not install {folder.name}")
    stamp.write_text(wanted)
    return folder


def packages(name: str) -> Path:
    """A folder to put on PYTHONPATH."""
    requirements, folder = BENCHES / REQUIREMENTS[name], home() / name
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action", "ignore"]
    # Extension modules suit only the series that they were installed for.
    wanted = f"{sys.implementation.cache_tag}\n{requirements.read_text()}"
    return install(folder, wanted, [*pip, "--target", str(folder), "-r", str(requirements)])


def pypy() -> Path:
    """PyPy's executable. That of conda-forge is years older than Debian's."""
    folder = home() / "pypy"
    command = [sys.executable, str(BENCHES.parent / "tools" / "debian.py"), str(folder), "pypy3", "pypy3"]
    return install(folder, "Debian sid", command) / "usr" / "bin" / "pypy3-here"


def main() -> None:
    for name in REQUIREMENTS:
        print(packages(name))
    print(pypy())


if __name__ == "__main__":
    try:
        main()
    except InstallError as error:
        sys.exit(str(error))
