"""Narrows a program's wrong result to one region and to the optimizations that it needs."""

import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tools.difftest.modes import SWITCHES, Mode
from tools.difftest.runner import clean_environment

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

    def title(self, region: int, off: Sequence[str]) -> str:
        """What the JIT's log calls a region, which it names even if compiling it is what fails."""
        done = self._start([*self.launcher(region, off), "--log=events"])
        named = done and re.search(rf"region {region}, .*?:\d+\)", done.stderr.decode(errors="replace"))
        return named[0] if named else f"region {region}"

    def _run(self, launcher: list[str]) -> tuple[int, bytes] | None:
        done = self._start(launcher)
        return None if done is None else (done.returncode, done.stdout)

    def _start(self, launcher: list[str]) -> subprocess.CompletedProcess[bytes] | None:
        try:
            return subprocess.run(
                [sys.executable, *launcher, *self.arguments],
                env=clean_environment() | {"PYTHONMALLOC": self.mode.allocator},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self.timeout,
            )
        except subprocess.TimeoutExpired:
            return None


def explain(subject: Subject, culprit: Culprit) -> str:
    off = [switch for switch in SWITCHES if switch not in culprit.switches]
    if culprit.regions == 0:
        where = "It goes wrong with no region compiled: look at the recorder."
    else:
        where = f"It goes wrong with {subject.title(culprit.regions, off)}."
    command = " ".join(["python", *subject.launcher(culprit.regions, off), *subject.arguments])
    return f"{where}\nOptimizations needed: {', '.join(culprit.switches) or 'none'}.\nTo repeat it: {command}"
