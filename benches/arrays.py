"""Time the loops of array_functions.py in the interpreter, with the JIT, and compiled by Numba.

    arrays.py                        all of them
    arrays.py life --no-numba

Exits 1 if an engine gives another result than the interpreter.
"""

import argparse
import json
import statistics
import subprocess
import sys

import array_functions
import common
import installs

NAMES = [function.__name__ for function in array_functions.inputs()]


def measure(name: str, launcher: list[str], flags: list[str], **settings: str) -> dict[str, float]:
    command = [sys.executable, *launcher, array_functions.__file__, name, *flags]
    printed = subprocess.run(command, env=common.environment(**settings), stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=NAMES, metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--no-numba", action="store_true", help="leave Numba out, and do not install it")
    options = parser.parse_args()
    engines = {"uoplift": (["-m", "uoplift"], [], {})}
    if not options.no_numba:
        engines["Numba"] = ([], ["--numba"], {"PYTHONPATH": str(installs.packages("numba"))})

    rows, ratios, is_wrong = [], {engine: [] for engine in engines}, False
    for name in options.names or NAMES:
        base = measure(name, [], [])
        rows.append([name, f"{base['seconds'] * 1e3:.0f}"])
        for engine, (launcher, flags, settings) in engines.items():
            found = measure(name, launcher, flags, **settings)
            ratios[engine].append(base["seconds"] / found["seconds"])
            is_right = found["result"] == base["result"]
            rows[-1] += [f"{ratios[engine][-1]:.0f}x" if is_right else "WRONG", f"{found['first'] * 1e3:.0f}"]
            is_wrong |= not is_right
    means = [cell for found in ratios.values() for cell in (f"{statistics.geometric_mean(found):.0f}x", "")]
    head = ["function", "interpreter ms", *(cell for engine in engines for cell in (engine, "first call ms"))]
    print(common.table(head, [*rows, ["geometric mean", "", *means]]))
    print(f"\n- CPU time of the calling thread, best of {array_functions.CALLS} calls; {common.machine()}.")
    return is_wrong


if __name__ == "__main__":
    sys.exit(main())
