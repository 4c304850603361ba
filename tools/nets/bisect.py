"""Narrows a program's wrong result to one region and to the optimizations that it needs."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.nets.modes import SWITCHES, Mode
from tools.nets.runner import clean_environment

MOST_REGIONS = 1 << 20


@dataclass(frozen=True)
class Culprit:
    regions: int
    """The fewest regions with which the program goes wrong."""
    switches: list[str]
    """The optimizations that must be on for that."""


def narrow(fails: Callable[[int | None, Sequence[str]], bool]) -> Culprit | None:
    """`fails` takes a limit on regions and the switches to turn off. None means that nothing goes wrong."""
    if not fails(None, ()):
        return None
    # Switches first: they change how many regions there are.
    off: list[str] = []
    for switch in SWITCHES:
        if fails(None, [*off, switch]):
            off.append(switch)
    good, bad = -1, 0
    while bad < MOST_REGIONS and not fails(bad, off):
        good, bad = bad, bad * 2 + 1
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if fails(middle, off) else (middle, bad)
    return Culprit(bad, [switch for switch in SWITCHES if switch not in off])


class Subject:
    """A command line for Python, whose exit status and standard output must not depend on the JIT."""

    def __init__(self, arguments: Sequence[str], mode: Mode, timeout: float) -> None:
        self.arguments = arguments
        self.mode = mode
        self.timeout = timeout
        self.expected = self._run([])

    def launcher(self, limit: int | None, off: Sequence[str]) -> list[str]:
        flags = self.mode.flags()
        if off:
            flags.append(f"--disable={','.join(off)}")
        if limit is not None:
            flags.append(f"--max-regions={limit}")
        return ["-m", "uoplift", *flags]

    def fails(self, limit: int | None, off: Sequence[str]) -> bool:
        return self._run(self.launcher(limit, off)) != self.expected

    def regions(self, limit: int, off: Sequence[str]) -> list[dict[str, Any]] | None:
        """The regions in the order of compilation, unless the process dies before it can tell."""
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "stats.json")
            self._run([*self.launcher(limit, off), f"--stats-json={path}"])
            return json.loads(path.read_text())["regions"] if path.exists() else None

    def _run(self, launcher: list[str]) -> tuple[int, bytes] | None:
        try:
            done = subprocess.run(
                [sys.executable, *launcher, *self.arguments],
                env=clean_environment() | {"PYTHONMALLOC": self.mode.allocator},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            return None
        return done.returncode, done.stdout


def explain(subject: Subject, culprit: Culprit) -> str:
    off = [switch for switch in SWITCHES if switch not in culprit.switches]
    if culprit.regions == 0:
        where = "It goes wrong with no region compiled: look at the recorder."
    elif regions := subject.regions(culprit.regions, off):
        where = "It goes wrong with region {}: {function} at {file}:{line}.".format(culprit.regions, **regions[-1])
    else:
        where = f"It goes wrong with region {culprit.regions}."
    command = " ".join(["python", *subject.launcher(culprit.regions, off), *subject.arguments])
    return f"{where}\nOptimizations needed: {', '.join(culprit.switches) or 'none'}.\nTo repeat it: {command}"
