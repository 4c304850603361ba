"""The fuzzer's cost mode: with its default settings, the JIT must not make a program much slower or larger."""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tools.difftest.generator import widen, workload
from tools.difftest.runner import Failure, clean_environment
from tools.difftest.shrink import shrink

FACTOR = 10
"""By how much the rounds and the width are multiplied."""
WIDTH = 300
SLOWER, BUSIER, SLACK_SECONDS = 1.25, 2.0, 0.02
"""How many times the interpreter's CPU time the program's thread may take, and all threads together."""
LARGER_MB = 30
STEEPER = 1.8
"""How many times as fast as the interpreter's the time may grow."""
LOOKS = 3
"""A program is reported only if the best of this many runs is still too dear."""
MOST_ROUNDS = 50_000_000
PATIENCE = 8
"""A run is ended after this many times the CPU time that the interpreter is meant to take."""

_ROUNDS = re.compile(r"^ROUNDS = \d+$", re.MULTILINE)
_DRIVER = """
import os, signal, sys, time, warnings
from builtins import int, open
def status(name, read=os.pread, file=os.open("/proc/self/status", os.O_RDONLY)):
    return int(read(file, 4096, 0).split(name)[1].split()[0]) / 1000
def report(*signalled):
    figures = time.thread_time() - own, time.process_time() - every, status(b"VmHWM:") - resident
    os.write(result, b"%f %f %f" % figures)
    os._exit(0)
warnings.simplefilter("ignore")
code, result = compile(sys.stdin.read(), "<program>", "exec"), os.dup(1)
os.dup2(2, 1)
with open("/proc/self/clear_refs", "w") as peak:
    peak.write("5")
own, every, resident = time.thread_time(), time.process_time(), status(b"VmRSS:")
if sys.argv[1] == "True":
    import uoplift
    uoplift.enable() or sys.exit(2)
signal.signal(signal.SIGPROF, report)
signal.setitimer(signal.ITIMER_PROF, float(sys.argv[2]))
exec(code, {"__name__": "__main__"})
report()
"""


class Cost(NamedTuple):
    seconds: float
    """The CPU time of the program's thread."""
    all_seconds: float
    megabytes: float


class UnusableError(Exception):
    """The program fails, or never takes long enough to be judged."""


type Meter = Callable[[str, bool], Cost]
"""What a program costs, without or with the JIT."""


def meter(seconds: float) -> Meter:
    def run(source: str, jit: bool) -> Cost:
        command = [sys.executable, "-c", _DRIVER, str(jit), str(PATIENCE * seconds)]
        try:
            done = subprocess.run(
                command, input=source, env=clean_environment(), capture_output=True, text=True, timeout=120
            )
        except subprocess.TimeoutExpired:
            raise UnusableError from None
        if done.returncode or not done.stdout:
            raise UnusableError
        return Cost(*map(float, done.stdout.split()))

    return run


def with_rounds(source: str, rounds: int) -> str:
    return _ROUNDS.sub(f"ROUNDS = {rounds}", source)


def calibrate(source: str, run: Meter, seconds: float) -> int:
    """The rounds that take the interpreter about `seconds`. It feels its way, as the time need not be linear."""
    rounds = 200
    fixed = run(with_rounds(source, 1), False).seconds
    while (taken := run(with_rounds(source, rounds), False).seconds - fixed) < seconds / 4:
        rounds *= 4 if taken > seconds / 100 else 20
        if rounds > MOST_ROUNDS:
            raise UnusableError
    if taken > seconds * 10:
        raise UnusableError
    return max(int(rounds * seconds / taken), FACTOR)


def growth(smaller: Cost, larger: Cost) -> float:
    return larger.all_seconds / max(smaller.all_seconds, SLACK_SECONDS)


class Examination:
    """The costs of one program at several sizes. Each is the best of the runs that have been made of it."""

    def __init__(self, source: str, narrow: str | None, run: Meter, seconds: float) -> None:
        """`narrow` is the same program at a tenth of the width."""
        self.rounds = calibrate(source, run, seconds)
        self.source, self.narrow, self.run = with_rounds(source, self.rounds), narrow, run
        self.best: dict[tuple[str, bool], Cost] = {}
        self.jit_rounds: int | None = None

    def cost(self, source: str, rounds: int, jit: bool) -> Cost:
        key = with_rounds(source, rounds), jit
        cost = self.run(*key)
        self.best[key] = Cost(*map(min, cost, self.best.get(key, cost), strict=True))
        return self.best[key]

    def look(self) -> Failure | None:
        source, rounds = self.source, self.rounds
        plain, jit = self.cost(source, rounds, False), self.cost(source, rounds, True)
        times = f"{jit.seconds:.2f} s, or {jit.all_seconds:.2f} s in all threads, against {plain.seconds:.2f} s"

        # Fast code gets more rounds, or its start-up would hide how it grows.
        self.jit_rounds = self.jit_rounds or int(rounds * min(max(plain.seconds / jit.all_seconds, 1), FACTOR))
        longer = jit if self.jit_rounds == rounds else self.cost(source, self.jit_rounds, True)
        ours = growth(self.cost(source, self.jit_rounds // FACTOR, True), longer)
        theirs = max(growth(self.cost(source, rounds // FACTOR, False), plain), FACTOR)
        if ours > STEEPER * theirs:
            return Failure("grows with its rounds", f"{ours:.0f}-fold against {theirs:.0f}-fold; {times}")
        # That wide code gains less than narrow code is no fault, so it must also lose.
        if self.narrow and jit.all_seconds > SLOWER * plain.all_seconds + SLACK_SECONDS:
            theirs = growth(self.cost(self.narrow, rounds, False), plain)
            ours = growth(self.cost(self.narrow, rounds, True), jit)
            if ours > STEEPER * theirs:
                return Failure("grows with its width", f"{ours:.0f}-fold against {theirs:.0f}-fold; {times}")

        if jit.seconds > SLOWER * plain.seconds + SLACK_SECONDS:
            return Failure("slower", times)
        if jit.megabytes > plain.megabytes + LARGER_MB:
            return Failure("larger", f"{jit.megabytes:.0f} MB against {plain.megabytes:.0f} MB")
        if jit.all_seconds > BUSIER * plain.all_seconds + SLACK_SECONDS:
            return Failure("compiles too much", times)
        return None

    def verdict(self) -> Failure | None:
        failure = None
        for _ in range(LOOKS):
            if not (failure := self.look()):
                break
        return failure


@dataclass
class Tally:
    programs: int = 0
    discarded: int = 0
    findings: list[tuple[int, str, Failure]] = field(default_factory=list)

    def summary(self) -> str:
        return f"{self.programs} programs, {len(self.findings)} cost too much; {self.discarded} more were discarded"


def search(seeds: Iterable[int], features: Collection[str], seconds: float, limit: float | None) -> Tally:
    """Examine the program of each seed, for at most `limit` seconds in all."""
    tally, run, start = Tally(), meter(seconds), time.monotonic()
    for seed in seeds:
        if limit is not None and time.monotonic() - start > limit:
            break
        template = workload(seed, features)
        wide, narrow = widen(template, WIDTH), widen(template, WIDTH // FACTOR)
        try:
            examination = Examination(wide, narrow if narrow != wide else None, run, seconds)
            failure = examination.verdict()
        except UnusableError:
            tally.discarded += 1
            continue
        tally.programs += 1
        if failure:
            tally.findings.append((seed, examination.source, failure))
            print(f"seed {seed} {failure.signature}: {failure.detail}", flush=True)
    return tally


def save(seed: int, source: str, failure: Failure, directory: Path, seconds: float, shrink_seconds: float) -> Path:
    """Write a finding as a program that runs by itself, shrunk as far as the time allows."""
    run = meter(seconds)

    def is_dear(candidate: str) -> bool:
        try:
            return bool(_ROUNDS.search(candidate) and Examination(candidate, None, run, seconds).verdict())
        except UnusableError:
            return False

    if shrink_seconds and (shrunk := shrink(source, is_dear, shrink_seconds)) != source:
        source = with_rounds(shrunk, calibrate(shrunk, run, seconds))
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"cost_{seed}.py"
    path.write_text(f"# {failure.signature}: {failure.detail}\n{source}")
    return path
