"""Unpack a program from Debian sid into a folder, and print a script that runs it. It needs `apt-get`, not root."""

import argparse
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian sid main\n"
DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
NATIVE = platform.machine()


def unpack(root: Path, packages: list[str], architecture: str) -> None:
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
            "APT::Architecture": DEBIAN_NAMES[architecture],
            "APT::Architectures": ",".join(DEBIAN_NAMES.values()),
        }
        scratch.chmod(0o755)  # When root runs it, apt downloads as another user.
        apt = ["apt-get", "-qq", *(f"--option={key}={value}" for key, value in options.items())]
        subprocess.run([*apt, "update", "--error-on=any"], check=True)
        subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *packages], check=True)
        for package in scratch.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)


def interpreter(root: Path, executable: str, packages: list[str], architecture: str = NATIVE) -> Path:
    """A script that runs it with its own loader and libraries, and that is its `sys.executable`.

    A program for another architecture is run by QEMU.
    """
    script = root / f"usr/bin/{executable}-here"
    if not script.exists():
        if not shutil.which("apt-get"):
            sys.exit(f"Fetching Debian's {executable} needs apt-get.")
        unpack(root, packages, architecture)
        libraries = root / f"usr/lib/{architecture}-linux-gnu"
        loader = [str(next(libraries.glob("ld-linux-*"))), "--library-path", str(libraries), "--argv0", str(script)]
        if architecture != NATIVE:
            loader.insert(0, f"qemu-{architecture}")
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*loader, str(script.with_name(executable))])} "$@"\n')
        script.chmod(0o755)
    return script


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("executable")
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--architecture", choices=DEBIAN_NAMES, default=NATIVE)
    given = parser.parse_args()
    print(interpreter(given.folder.resolve(), given.executable, given.packages, given.architecture))
