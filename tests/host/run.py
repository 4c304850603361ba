"""Runs a script in the test host: `run.py [FLAG]... SCRIPT [ARGUMENTS]`.

--stats FILE         write uoplift's statistics there, with the host's tally under "host"
--option NAME=VALUE  an option for uoplift
--no-side-traces     do not listen to hot exits
--record-only        run CPython's recorder, and throw its traces away
"""

import atexit
import os
import sys

import host


def write_stats(path, pid):
    if os.getpid() == pid:
        stats, tally = host.stats() or "{}", host.tally()
        import json  # only now, since it has loops of its own

        with open(path, "w") as file:
            json.dump(json.loads(stats) | {"host": tally}, file)


del sys.argv[0]
options, flags = [], set()
atexit.register(host.stop)
while sys.argv[0].startswith("--"):
    flag = sys.argv.pop(0)
    if flag == "--stats":
        atexit.register(write_stats, sys.argv.pop(0), os.getpid())
    elif flag == "--option":
        options.append(sys.argv.pop(0))
    else:
        flags.add(flag)
os.register_at_fork(before=host.before_fork, after_in_parent=host.after_fork, after_in_child=host.after_fork)
host.record()
if "--record-only" not in flags:
    host.start(*options, side_traces="--no-side-traces" not in flags)

script = sys.modules["__main__"] = type(sys)("__main__")
script.__file__ = sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
with open(sys.argv[0], "rb") as file:
    code = compile(file.read(), sys.argv[0], "exec")
exec(code, vars(script))
