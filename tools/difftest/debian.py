"""Debian's CPython with its regression tests, unpacked into a folder. This needs `apt-get`, but not root."""

import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

FOLDER = Path(sys.prefix, "debian")
SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian sid main\n"
PACKAGES = ["python3.15", "libpython3.15-testsuite"]


def unpack() -> None:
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
        subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *PACKAGES], check=True)
        for package in scratch.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, FOLDER], check=True)


def interpreter() -> Path:
    """A script that runs it with its own loader and libraries, and that is its `sys.executable`."""
    script = FOLDER / "usr/bin/python-here"
    if not script.exists():
        if not shutil.which("apt-get"):
            sys.exit("Fetching Debian's CPython needs apt-get. Or give --python one that has its `test` package.")
        unpack()
        libraries = FOLDER / f"usr/lib/{platform.machine()}-linux-gnu"
        loader = [str(next(libraries.glob("ld-linux-*"))), "--library-path", str(libraries), "--argv0", str(script)]
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*loader, str(script.with_name("python3.15"))])} "$@"\n')
        script.chmod(0o755)
    return script
