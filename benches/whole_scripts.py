"""Time the programs of benches/scripts as whole processes, by the wall clock, with and without the JIT.

    whole_scripts.py                      all of them, the best of three runs
    whole_scripts.py lisp sudoku -r 1
    whole_scripts.py -e 'pypy=pypy3' -e 'jit=env PYTHON_JIT=1 python'

Exits 1 if an engine fails or prints something else than the interpreter.
"""

import argparse
import os
import resource
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

SCRIPTS = Path(__file__).resolve().with_name("scripts")
BASE = "interpreter"
Clock = Callable[[], float]


def children_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: list[str], script: Path, clock: Clock) -> tuple[float, tuple[int, bytes]]:
    """The seconds that one process takes, and its exit status and output."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("UOPLIFT")}
    start = clock()
    done = subprocess.run([*command, script], env=environment | {"PYTHON_JIT": "0"}, stdout=subprocess.PIPE)
    return clock() - start, (done.returncode, done.stdout)


def measure(script: Path, engines: dict[str, list[str]], rounds: int, clock: Clock) -> dict[str, float]:
    """The best time of each engine that gave the interpreter's output in every round."""
    runs = [{name: run(command, script, clock) for name, command in engines.items()} for _ in range(rounds)]
    expected = 0, runs[0][BASE][1][1]
    return {
        name: min(turn[name][0] for turn in runs) for name in engines if all(turn[name][1] == expected for turn in runs)
    }


def row(*cells: str) -> None:
    print(f"| {cells[0]:<20} |", *(f"{cell:>12} |" for cell in cells[1:]), flush=True)


def main() -> int:
    known = sorted(path.stem for path in SCRIPTS.glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scripts", nargs="*", choices=known, metavar="SCRIPT", help=", ".join(known))
    parser.add_argument("-r", "--rounds", type=int, default=3, help="runs of each script under each engine")
    parser.add_argument("-e", "--engine", action="append", default=[], metavar="NAME=COMMAND", help="another engine")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all threads instead, for a busy machine")
    options = parser.parse_args()
    if options.rounds < 1 or not all("=" in text for text in options.engine):
        parser.error("give at least one round, and each engine as NAME=COMMAND")
    others = {"uoplift": [sys.executable, "-m", "uoplift"]}
    others |= {name: shlex.split(command) for name, _, command in (text.partition("=") for text in options.engine)}
    clock = children_cpu_time if options.cpu else time.perf_counter

    names = options.scripts or known
    speed_ups: dict[str, list[float]] = {name: [] for name in others}
    row("script", BASE, *others)
    row("---", *["--:"] * (len(others) + 1))
    for name in names:
        times = measure(SCRIPTS / f"{name}.py", {BASE: [sys.executable]} | others, options.rounds, clock)
        if BASE not in times:
            sys.exit(f"{name} fails in the interpreter, or its output varies")
        for engine in others.keys() & times.keys():
            speed_ups[engine].append(times[BASE] / times[engine])
        row(name, f"{times[BASE]:.2f} s", *(f"{speed_ups[e][-1]:.2f}x" if e in times else "WRONG" for e in others))
    complete = {name: values for name, values in speed_ups.items() if len(values) == len(names)}
    means = (f"{statistics.geometric_mean(complete[e]):.2f}x" if e in complete else "-" for e in others)
    row("geometric mean", "", *means)
    return len(complete) < len(others)


if __name__ == "__main__":
    sys.exit(main())
