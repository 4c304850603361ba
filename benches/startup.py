"""Measure what the UOPLIFT switch adds to `python -c pass`, when it is off and when it is on.

All three run in scratch virtual environments that differ only in uoplift.pth. Times are medians by the wall clock, from
spawning to exit, and an added time is the median difference within a round. Memory is the resident size as the program
runs, shared library pages included.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from pathlib import Path
from typing import NamedTuple

import common
import installs

PACKAGE_PARENT = installs.BENCHES.parent / "python"
PRINT_STATUS = "print(open('/proc/self/status').read())"


class Case(NamedTuple):
    python: Path
    environment: dict[str, str]

    def run(self, code: str) -> str:
        command = [str(self.python), "-c", code]
        return subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, text=True, check=True).stdout

    def seconds(self) -> float:
        start = time.perf_counter()
        self.run("pass")
        return time.perf_counter() - start

    def megabytes(self) -> float:
        return statistics.median(common.resident_kb(self.run(PRINT_STATUS)) for _ in range(5)) * 1024 / 1e6


def make_python(folder: Path, hook: bool) -> Path:
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (site / "uoplift").symlink_to(PACKAGE_PARENT / "uoplift")
    if hook:
        shutil.copy(PACKAGE_PARENT / "uoplift.pth", site)
    return folder / "bin" / "python"


def markdown(cases: dict[str, Case], rounds: int) -> str:
    sizes = {name: case.megabytes() for name, case in cases.items()}
    names = list(cases)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        shift = turn % len(names)
        for name in names[shift:] + names[:shift]:
            times[name].append(cases[name].seconds() * 1e3)
    rows = []
    for name in names:
        added_ms = statistics.median(ours - plain for ours, plain in zip(times[name], times[names[0]], strict=True))
        size, added_mb = sizes[name], sizes[name] - sizes[names[0]]
        rows.append(
            [name, f"{statistics.median(times[name]):.2f}", f"{added_ms:+.2f}", f"{size:.1f}", f"{added_mb:+.1f}"]
        )
    return common.table(["python -c pass", "ms", "added ms", "MB", "added MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=common.positive, default=100, help="processes of each kind (default 100)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        plain, hooked = make_python(Path(folder, "plain"), hook=False), make_python(Path(folder, "hook"), hook=True)
        on = Case(hooked, common.environment(UOPLIFT="1"))
        if on.run("import uoplift; print(uoplift.is_enabled())").strip() != "True":
            sys.exit("UOPLIFT=1 did not switch the JIT on")
        off = common.environment()
        print(markdown({"plain": Case(plain, off), "hook, off": Case(hooked, off), "UOPLIFT=1": on}, options.rounds))
    print(f"\n- {common.machine()}.")


if __name__ == "__main__":
    main()
