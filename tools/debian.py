"""Unpack an interpreter from Debian sid into a folder. This needs `apt-get`, but not root.

debian.py FOLDER EXECUTABLE PACKAGE...
"""

import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian sid main\n"


def unpack(root: Path, packages: list[str]) -> None:
    """Downloads the packages with all that they need, the C library included. The system's packages are untouched."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for folder in ("lists/partial", "archives/partial", "none"):
            (scratch / folder).mkdir(parents=True)
        (scratch / "sources.list").write_text(SOURCE)
        (scratch / "status").touch()
        options = {
            "Dir::State": scratch,
            "Dir::State::status": scratch / "status",
            "Dir::Cache": scratch,
            "Dir::Etc::SourceList": scratch / "sources.list",
            "Dir::Etc::SourceParts": scratch / "none",
        }
        scratch.chmod(0o755)  # When root runs it, apt downloads as another user.
        apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in options.items())]
        subprocess.run([*apt, "update", "--error-on=any"], check=True)
        subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *packages], check=True)
        for package in scratch.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


def interpreter(root: Path, executable: str, packages: list[str]) -> Path:
    """A script that runs it with its own loader and libraries, and that is its `sys.executable`."""
    script = root / "usr/bin/python-here"
    if not script.exists():
        if not shutil.which("apt-get"):
            sys.exit(f"Fetching Debian's {executable} needs apt-get.")
        unpack(root, packages)
        libraries = root / f"usr/lib/{platform.machine()}-linux-gnu"
        loader = [str(next(libraries.glob("ld-linux-*"))), "--library-path", str(libraries), "--argv0", str(script)]
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*loader, str(script.with_name(executable))])} "$@"\n')
        script.chmod(0o755)
    return script


if __name__ == "__main__":
    print(interpreter(Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3:]))
