"""Time the programs of benches/numpy_scripts as whole processes, imports included, with and without the JIT.

    whole_numpy.py                   all of them, the best of three runs
    whole_numpy.py ising image -r 1

Exits 1 if an engine fails or prints something else than the interpreter.
"""

import sys

import installs
import whole_processes

SCRIPTS = {path.stem: path for path in sorted(installs.BENCHES.glob("numpy_scripts/*.py"))}

if __name__ == "__main__":
    options = whole_processes.parse_arguments(__doc__, list(SCRIPTS), all_measures=True)
    sys.exit(whole_processes.report("script", SCRIPTS, options))
