"""What whole_scripts.py and whole_libraries.py share: timing programs from start to exit, under several engines."""

import argparse
import resource
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import common

BASE = "interpreter"
Clock = Callable[[], float]
Engine = tuple[str, list[str]]


def children_cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def engine(text: str) -> Engine:
    name, _, command = text.partition("=")
    if not name or not command.strip():
        raise argparse.ArgumentTypeError("give an engine as NAME=COMMAND")
    return name, shlex.split(command)


def parse_arguments(description: str | None, known: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", choices=known, metavar="NAME", help=", ".join(known))
    add("-r", "--rounds", type=common.positive, default=3, help="the best run counts (default 3)")
    add("-e", "--engine", type=engine, action="append", default=[], metavar="NAME=COMMAND", help="another engine")
    add("--cpu", action="store_true", help="CPU time of all threads instead, for a busy machine")
    return parser.parse_args()


def run(command: list[str], program: Path, clock: Clock) -> tuple[float, tuple[int, bytes]]:
    """The seconds that one process takes, and its exit status and output."""
    start = clock()
    done = subprocess.run([*command, program], env=common.environment(), stdout=subprocess.PIPE)
    return clock() - start, (done.returncode, done.stdout)


def measure(program: Path, engines: dict[str, list[str]], rounds: int, clock: Clock) -> dict[str, float]:
    """The best time of each engine that gave the interpreter's output in every round."""
    runs = [{name: run(command, program, clock) for name, command in engines.items()} for _ in range(rounds)]
    expected = 0, runs[0][BASE][1][1]
    return {
        name: min(turn[name][0] for turn in runs) for name in engines if all(turn[name][1] == expected for turn in runs)
    }


def report(title: str, programs: dict[str, Path], options: argparse.Namespace) -> int:
    """Measures the chosen programs, prints the table, and gives the exit status."""
    others = {"uoplift": [sys.executable, "-m", "uoplift"]} | dict(options.engine)
    clock = children_cpu_time if options.cpu else time.perf_counter
    names, rows = options.names or list(programs), []
    speed_ups: dict[str, list[float]] = {name: [] for name in others}
    for number, name in enumerate(names, 1):
        print(f"{number}/{len(names)}: {name}", file=sys.stderr, flush=True)
        times = measure(programs[name], {BASE: [sys.executable]} | others, options.rounds, clock)
        if BASE not in times:
            sys.exit(f"{name} fails in the interpreter, or its output varies")
        for each in others.keys() & times.keys():
            speed_ups[each].append(times[BASE] / times[each])
        cells = (f"{speed_ups[each][-1]:.2f}x" if each in times else "WRONG" for each in others)
        rows.append([name, f"{times[BASE]:.2f}", *cells])
    complete = {name: values for name, values in speed_ups.items() if len(values) == len(names)}
    means = (f"{statistics.geometric_mean(complete[each]):.2f}x" if each in complete else "-" for each in others)
    print(common.table([title, f"{BASE} s", *others], [*rows, ["geometric mean", "", *means]]))
    print(f"\n- {'CPU' if options.cpu else 'Wall-clock'} time, best of {options.rounds}; {common.machine()}.")
    return len(complete) < len(others)
