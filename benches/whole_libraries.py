"""Time the programs of benches/libraries as whole processes, by the wall clock, with and without the JIT.

Each gives one popular pure-Python library about two seconds of work, imports included, and prints a digest of the
results. Exits 1 if a program fails, or prints something else with the JIT.
"""

import os
import sys

import installs
import whole_processes

LIBRARIES = {path.stem.removeprefix("use_"): path for path in sorted(installs.BENCHES.glob("libraries/use_*.py"))}

if __name__ == "__main__":
    options = whole_processes.parse_arguments(__doc__, list(LIBRARIES))
    os.environ["PYTHONPATH"] = str(installs.packages("libraries"))
    sys.exit(whole_processes.report("library", LIBRARIES, options))
