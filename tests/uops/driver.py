"""Compiles a function for each of its cases and runs it on all of them, so they are each other's near misses."""

import copy
import re
import types

ROUNDS = 6


def outcome(function, case):
    args = copy.deepcopy(case)
    try:
        result = function(*args)
    except Exception as error:
        result = f"{type(error).__name__}: {error}"
    return re.sub(r"0x[0-9a-f]{6,}", "0x", f"{result!r} {args!r}")


def check(function, *cases):
    """Each case is a tuple of arguments, which are copied for each call and shown after it."""
    for usual in cases:
        code = function.__code__.replace()
        fresh = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
        print(code.co_name, code.co_firstlineno, ascii(sorted({outcome(fresh, usual) for _ in range(ROUNDS)})))
        print(ascii([outcome(fresh, case) for case in cases]))


def cases(*listed):
    return lambda function: check(function, *listed)


def each(*values):
    """The cases of a function of one argument."""
    return [(value,) for value in values]
