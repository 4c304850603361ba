"""Time the programs of benches/libraries as whole processes, by the wall clock, with and without the JIT.

Each gives one popular pure-Python library about two seconds of work, imports included, and prints a digest of the
results. Exits 1 if a program fails, or prints something else with the JIT.
"""

import argparse
import os
import statistics
import sys
import time

import common
import installs
import whole_scripts

LIBRARIES = installs.BENCHES / "libraries"
ENGINES = {whole_scripts.BASE: [sys.executable], "uoplift": [sys.executable, "-m", "uoplift"]}


def main() -> int:
    known = sorted(path.stem.removeprefix("use_") for path in LIBRARIES.glob("use_*.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("libraries", nargs="*", choices=known, metavar="LIBRARY", help=", ".join(known))
    parser.add_argument("--rounds", type=common.positive, default=3, help="the best run counts (default 3)")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all threads instead, for a busy machine")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = str(installs.packages("libraries"))
    clock = whole_scripts.children_cpu_time if options.cpu else time.perf_counter

    names, rows, speed_ups = options.libraries or known, [], []
    for number, name in enumerate(names, 1):
        print(f"{number}/{len(names)}: {name}", file=sys.stderr, flush=True)
        times = whole_scripts.measure(LIBRARIES / f"use_{name}.py", ENGINES, options.rounds, clock)
        cells = [f"{times[engine]:.2f}" if engine in times else "WRONG" for engine in ENGINES]
        if times.keys() == ENGINES.keys():
            speed_ups.append(times[whole_scripts.BASE] / times["uoplift"])
        rows.append([name, *cells, "-" if "WRONG" in cells else f"{speed_ups[-1]:.2f}x"])
    complete = len(speed_ups) == len(names)
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(speed_ups):.2f}x" if complete else "-"])
    print(common.table(["library", *(f"{engine} s" for engine in ENGINES), "speed-up"], rows))
    print(f"\n- {'CPU' if options.cpu else 'Wall-clock'} time; {common.machine()}.")
    return not complete


if __name__ == "__main__":
    sys.exit(main())
