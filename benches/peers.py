"""Run uoplift beside the interpreter and its peers, and write results.json, results.md and results.svg.

    peers.py                                    all engines, on the 26 kernels and 15 applications
    peers.py -g apps --engines uoplift,pypy --rounds 1
    peers.py --engines uoplift --merge old/results.json      keep the peers' figures from before
    peers.py --engines none --merge a.json b.json            only merge

side_by_side.py --help defines the measures. A peer that fails on a row is left out of that row. Ctrl-C ends the run
and reports what it has. Exits 1 if the interpreter or uoplift failed on a row.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path

import chart
import common
import installs
import results
import side_by_side
from side_by_side import Engine

INTERPRETER = Engine(results.BASE, {}, [sys.executable], "")
# Each setup makes sure that the JIT is on: an engine that quietly interprets would be measured as a slow one.
ENGINES: dict[str, Callable[[], Engine]] = {
    "uoplift": lambda: side_by_side.uoplift_engine("uoplift", sys.executable),
    "jit": lambda: Engine(
        "jit", {"PYTHON_JIT": "1"}, [sys.executable], "import sys; assert sys._jit.is_enabled(), 'JIT is off'"
    ),
    "cinderx": lambda: Engine(
        "cinderx",
        {"PYTHONPATH": str(installs.packages("cinderx"))},
        [sys.executable],
        "import cinderx.jit as j; j.auto(); assert j.is_enabled(), 'JIT is off'",
    ),
    "pypy": lambda: Engine("pypy", {}, [str(installs.pypy())], ""),
}


def engine_names(text: str) -> list[str]:
    names = [] if text == "none" else text.split(",")
    if unknown := set(names) - set(ENGINES):
        raise argparse.ArgumentTypeError(f"no engine {unknown.pop()!r}; there are {', '.join(ENGINES)}")
    return list(dict.fromkeys(names))


def measure(benches: list[side_by_side.Bench], options: argparse.Namespace) -> results.Run:
    engines = [INTERPRETER]
    for name in options.engines:
        try:
            engines.append(ENGINES[name]())
        except installs.InstallError as error:
            print(f"leaving out {name}: {error}", file=sys.stderr)
    side_by_side.locate_programs([], options)
    rows = side_by_side.empty_rows(benches, engines)
    method = f"best of {options.rounds}, warmed until steady, for {options.warmup:g} to {options.longest_warmup:g} s"
    try:
        side_by_side.fill(rows, benches, engines, options)
    except KeyboardInterrupt:
        method += ", interrupted"
    return {"method": f"{method}; {common.machine()}", "benchmarks": rows}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--engines", type=engine_names, default=list(ENGINES), metavar="A,B", help=f"of {','.join(ENGINES)}; or none")
    add("--rounds", type=common.positive, default=3, help="processes per engine per row (default 3)")
    add("--merge", type=Path, nargs="+", default=[], metavar="JSON", help="earlier results; later figures replace them")
    add("--out", type=Path, default=installs.home() / "results", metavar="FOLDER", help="default %(default)s")
    side_by_side.add_run_options(parser)
    options = parser.parse_args()
    try:
        runs = [run for path in options.merge for run in results.load(path)]
        benches = side_by_side.select(options, "all")
        options.out.mkdir(parents=True, exist_ok=True)
        if options.engines:
            runs.append(measure(benches, options))
    except (OSError, ValueError, installs.InstallError) as error:
        parser.error(str(error))
    if not runs:
        parser.error("nothing to measure or merge")

    (options.out / "results.json").write_text(json.dumps({"runs": runs}, indent=1) + "\n")
    figures = results.Figures(runs)
    text = results.markdown(figures)
    (options.out / "results.md").write_text(text + "\n")
    (options.out / "results.svg").write_text(chart.svg(figures))
    print(text)
    print(f"wrote {options.out}/results.{{json,md,svg}}", file=sys.stderr)
    return any(engine in (results.BASE, "uoplift") for _, engine in figures.failures)


if __name__ == "__main__":
    sys.exit(main())
