"""Compiles a loop around a small function, and changes something under it."""

import gc
import operator
import re
import sys
import types

ROUNDS = 8


def loop(read, steps):
    seen = []
    for step in steps:
        operator.call(step)  # The same call on every round, so that nothing but a watcher or a later guard can notice.
        try:
            seen.append(read())
        except Exception as error:
            seen.append(f"{type(error).__name__}: {error}")
    return seen


def collect():
    """Frees what has been dropped, and fills its memory with something else."""
    gc.collect()
    return [[str(n)] * 3 for n in range(50)]


def across(read, *changes, name=None):
    """Prints what `read` gives before and after each change. The loop is named in the first line."""
    name = name or sys._getframe(1).f_code.co_name
    fresh = types.FunctionType(loop.__code__.replace(co_qualname=name), globals())
    steps = [int] * ROUNDS
    for change in changes:
        steps += [change, *[int] * ROUNDS]
    print("case", name)
    print(re.sub(r"0x[0-9a-f]{6,}", "0x", ascii(fresh(read, steps))))


def case(function):
    function()
