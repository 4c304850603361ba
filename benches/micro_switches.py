"""Time each program of micro_programs.py in the interpreter, with the JIT, and with what it leans on switched off.

    micro_switches.py
    micro_switches.py unbox escape 'fib(32)' --rounds 5

Times are CPU time after warm-up: the best sample of the best process. Exits 1 if a process fails or an answer differs.
"""

import argparse
import json
import subprocess
import sys
from typing import NamedTuple

import common
import micro_programs


class Outcome(NamedTuple):
    seconds: float
    answers: list[str]
    compiled: bool


def run(launcher: list[str], name: str, options: argparse.Namespace) -> Outcome:
    command = [sys.executable, *launcher, micro_programs.__file__, name, str(options.warmup), str(options.measure)]
    done = subprocess.run(command, env=common.environment(), stdout=subprocess.PIPE, check=True)
    return Outcome(**json.loads(done.stdout))


def measure(name: str, options: argparse.Namespace) -> list[str]:
    off = micro_programs.PROGRAMS[name].off
    launchers = [[], ["-m", "uoplift"], *([["-m", "uoplift", off]] if off else [])]
    rounds = [[run(launcher, name, options) for launcher in launchers] for _ in range(options.rounds)]
    if any(outcome.answers != rounds[0][0].answers for outcomes in rounds for outcome in outcomes):
        raise ValueError("the answers differ")
    base, *others = map(min, zip(*rounds, strict=True))
    cells = [f"{base.seconds / each.seconds:.2f}x" + ("" if each.compiled else " (not compiled)") for each in others]
    cells += [f"{others[1].seconds / others[0].seconds:.2f}x"] if off else ["", ""]
    return [name, off or "", f"{base.seconds * 1e3:.3g}", *cells]


def main() -> int:
    known = list(micro_programs.PROGRAMS)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("programs", nargs="*", choices=known, metavar="PROGRAM", help=", ".join(known))
    add("--rounds", type=common.positive, default=2, help="processes for each figure (default 2)")
    add("--warmup", type=float, default=0.25, metavar="S", help="default 0.25")
    add("--measure", type=float, default=0.1, metavar="S", help="default 0.1; at least 3 samples")
    options = parser.parse_args()
    names, rows, notes = options.programs or known, [], []
    for number, name in enumerate(names, 1):
        print(f"{number}/{len(names)}: {name}", file=sys.stderr, flush=True)
        try:
            rows.append(measure(name, options))
        except (subprocess.CalledProcessError, ValueError) as error:
            notes.append(f"- FAILED: {name}: {error}")
    print(common.table(["program", "switch", "interpreter ms", "JIT", "switched off", "it earns"], rows, labels=2))
    print("", *notes, f"- {common.machine()}.", sep="\n")
    return bool(notes)


if __name__ == "__main__":
    sys.exit(main())
