"""Time the programs of benches/tools as whole processes, with and without the JIT.

Each gives a tool that people wait for some seconds of work, and prints a digest of the results. An engine gets three
figures: its speed-up by the clock, its speed-up in the CPU time of all threads, and its peak memory over the
interpreter's.

    whole_tools.py pylint sphinx -r 1
    whole_tools.py -e 'unpaced=python -m uoplift --pace-gc=off'

Exits 1 if an engine fails or prints something else than the interpreter.
"""

import os
import sys

import installs
import whole_processes

TOOLS = {path.stem.removeprefix("use_"): path for path in sorted(installs.BENCHES.glob("tools/use_*.py"))}


def prepare_environment() -> None:
    # The second folder has `inputs`.
    os.environ["PYTHONPATH"] = f"{installs.packages('tools')}{os.pathsep}{installs.BENCHES / 'libraries'}"
    # The order of a set decides how much work some of them do.
    os.environ["PYTHONHASHSEED"] = "0"


if __name__ == "__main__":
    options = whole_processes.parse_arguments(__doc__, list(TOOLS), all_measures=True)
    prepare_environment()
    sys.exit(whole_processes.report("tool", TOOLS, options))
