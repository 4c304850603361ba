"""Time the programs of benches/scripts as whole processes, by the wall clock, with and without the JIT.

    whole_scripts.py                      all of them, the best of three runs
    whole_scripts.py lisp sudoku -r 1
    whole_scripts.py -e 'pypy=pypy3' -e 'jit=env PYTHON_JIT=1 python'

Exits 1 if an engine fails or prints something else than the interpreter.
"""

import sys

import installs
import whole_processes

SCRIPTS = {path.stem: path for path in sorted(installs.BENCHES.glob("scripts/*.py"))}

if __name__ == "__main__":
    sys.exit(whole_processes.report("script", SCRIPTS, whole_processes.parse_arguments(__doc__, list(SCRIPTS))))
