"""What the whole_*.py commands share: measuring programs from start to exit, under several engines."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common

BASE = "interpreter"
MEASURES = {"clock": "wall-clock time", "CPU": "CPU time", "memory": "peak resident size"}
Engine = tuple[str, list[str]]
# By measure: seconds, or megabytes.
Figures = dict[str, float]


def engine(text: str) -> Engine:
    name, _, command = text.partition("=")
    if not name or not command.strip():
        raise argparse.ArgumentTypeError("give an engine as NAME=COMMAND")
    return name, shlex.split(command)


def parse_arguments(description: str | None, known: list[str], all_measures: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", choices=known, metavar="NAME", help=", ".join(known))
    add("-r", "--rounds", type=common.positive, default=3, help="the best run counts (default 3)")
    add("-e", "--engine", type=engine, action="append", default=[], metavar="NAME=COMMAND", help="another engine")
    if not all_measures:
        help_text = "CPU time of all threads instead, for a busy machine"
        add("--cpu", dest="measures", action="store_const", const=["CPU"], help=help_text)
    parser.set_defaults(measures=list(MEASURES) if all_measures else ["clock"])
    return parser.parse_args()


def run(command: list[str], program: Path) -> tuple[Figures, tuple[int, bytes]]:
    """What one process takes, and its exit status and output. It finds nothing that an earlier one has cached."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen([*command, program], env=common.environment(XDG_CACHE_HOME=cache), stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        figures = {"clock": seconds, "CPU": usage.ru_utime + usage.ru_stime, "memory": usage.ru_maxrss / 1024}
        return figures, (process.returncode, output.read())


def measure(program: Path, engines: dict[str, list[str]], rounds: int) -> dict[str, Figures]:
    """The best figures of each engine that gave the interpreter's output in every round."""
    runs = [{name: run(command, program) for name, command in engines.items()} for _ in range(rounds)]
    expected = 0, runs[0][BASE][1][1]
    right = (name for name in engines if all(turn[name][1] == expected for turn in runs))
    return {name: {each: min(turn[name][0][each] for turn in runs) for each in MEASURES} for name in right}


def ratio(base: Figures, other: Figures, kind: str) -> float:
    """A speed-up for a time, and the opposite for memory."""
    return other[kind] / base[kind] if kind == "memory" else base[kind] / other[kind]


def table(title: str, figures: dict[str, dict[str, Figures]], engines: list[str], measures: list[str]) -> str:
    """A row for each program. An engine has a mean only if it was right on all of them."""
    units = {kind: "MB" if kind == "memory" else "s" for kind in measures if kind in (measures[0], "memory")}
    head = [title, *(f"{BASE} {unit}" for unit in units.values())]
    rows = [
        [program, *(f"{row[BASE][kind]:.{0 if kind == 'memory' else 2}f}" for kind in units)]
        for program, row in figures.items()
    ]
    means = ["geometric mean", *("" for _ in units)]
    for name in engines:
        for kind in measures:
            head.append(name if len(measures) == 1 else f"{name}: {kind}" if kind == measures[0] else kind)
            ratios = [ratio(row[BASE], row[name], kind) if name in row else 0.0 for row in figures.values()]
            for cells, value in zip(rows, ratios, strict=True):
                cells.append(f"{value:.2f}x" if value else "WRONG")
            means.append(f"{statistics.geometric_mean(ratios):.2f}x" if all(ratios) else "-")
    return common.table(head, [*rows, means])


def report(title: str, programs: dict[str, Path], options: argparse.Namespace) -> int:
    """Measures the chosen programs, prints the table, and gives the exit status."""
    others = {"uoplift": [sys.executable, "-m", "uoplift"]} | dict(options.engine)
    names, figures = options.names or list(programs), {}
    for number, name in enumerate(names, 1):
        print(f"{number}/{len(names)}: {name}", file=sys.stderr, flush=True)
        figures[name] = measure(programs[name], {BASE: [sys.executable]} | others, options.rounds)
        if BASE not in figures[name]:
            sys.exit(f"{name} fails in the interpreter, or its output varies")
    print(table(title, figures, list(others), options.measures))
    measured = ", ".join(MEASURES[kind] for kind in options.measures)
    print(f"\n- {measured[0].upper()}{measured[1:]}, best of {options.rounds}; {common.machine()}.")
    return any(others.keys() - row.keys() for row in figures.values())
