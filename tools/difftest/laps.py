"""Keeps a program's hot loops going round until the JIT has compiled them, which takes a varying time.

The run with the JIT notes how many laps each loop made, and the plain interpreter then makes as many. This runs inside
the program, which may have rebound any builtin.
"""

import os
import sys
import time
from builtins import eval, len, open, sum  # noqa: UP029
from collections.abc import Callable, Iterator

import uoplift._jit

FILENAME = "<program>"
CPU_SECONDS = 0.35
"""A program that has used this much has had its chance."""


class Laps:
    def __init__(self, given: dict[int, int] | None, note: Callable[[dict[int, int]], object]) -> None:
        self.given, self.note = given, note
        self.made: dict[int, int] = {}
        """The warming laps of the loop on each line. Only its first run has any."""

    def plan(self, warming: range, last: range) -> Callable[[], Iterator[range]]:
        """The program calls this at the end of its prelude, and the result at the head of each hot loop."""
        self.warming, self.last, self.prelude_end = warming, last, sys._getframe(1).f_lineno
        return lambda: self._laps(sys._getframe(1).f_lineno)

    def _laps(self, line: int) -> Iterator[range]:
        if line not in self.made:
            self.made[line], before = 0, self._own_regions()
            while self.made[line] < self.given.get(line, 0) if self.given is not None else self._is_cold(before):
                self.made[line] += 1
                self.note(self.made)
                yield self.warming
        yield self.last

    def _is_cold(self, regions_before: int) -> bool:
        while _is_compiling():
            time.sleep(0.001)
        return time.thread_time() < CPU_SECONDS and self._own_regions() <= regions_before

    def _own_regions(self) -> int:
        if self.given is not None or FILENAME not in (stats := uoplift._jit.stats_json()):
            return 0
        # It is a Python literal too. Importing json would slow every fork.
        regions = eval(stats)["regions"]
        return sum([it["file"] == FILENAME and it["line"] > self.prelude_end and it["runs"] > 0 for it in regions])


def _is_compiling() -> bool:
    """Whether another thread is running. Sleeping through that spares both runs the laps that it would last."""
    threads = os.listdir("/proc/self/task")
    if len(threads) != 2:
        return False
    with open(f"/proc/self/task/{threads[1]}/stat", "rb", buffering=0) as status:
        return b") R " in status.read()
