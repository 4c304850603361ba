"""Runs a script in the test host: `run.py [--stats FILE] [--option NAME=VALUE]... SCRIPT [ARGUMENTS]`."""

import atexit
import os
import sys

import host


def write_stats(path, pid):
    if os.getpid() == pid:
        with open(path, "w") as file:
            file.write(host.stats()[0])


del sys.argv[0]
options = []
atexit.register(host.stop)
while sys.argv[0] in ("--stats", "--option"):
    flag, value, *sys.argv = sys.argv
    if flag == "--stats":
        atexit.register(write_stats, value, os.getpid())
    else:
        options.append(value)
os.register_at_fork(before=host.before_fork, after_in_parent=host.after_fork, after_in_child=host.after_fork)
if options != ["none"]:
    host.start(*options)

script = sys.modules["__main__"] = type(sys)("__main__")
script.__file__ = sys.argv[0]
with open(sys.argv[0], "rb") as file:
    code = compile(file.read(), sys.argv[0], "exec")
exec(code, vars(script))
