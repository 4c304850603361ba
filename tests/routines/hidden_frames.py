"""C code that reads the thread's frames for itself finds no frame that the interpreter would not have."""

from __future__ import annotations

import collections
import faulthandler
import functools
import os
import re
import sys
import tempfile
import tracemalloc
import typing
import warnings

from driver import check, log

file = tempfile.TemporaryFile("w+")  # noqa: SIM115


def dump(n):
    """The call is rare at first, so that compiled code leaves to make it, and later has it."""
    if n > 60 and n % 4 == 3:
        faulthandler.dump_traceback(file, all_threads=False)
        file.seek(0)
        log.append(re.sub(r'File "[^"]*/', "", file.read()))
        file.seek(0)
        os.ftruncate(file.fileno(), 0)
    return n


class Watched:
    def __init__(self, n, dumps=False, **unused):
        self.n = dump(n) if dumps else n

    def method(self, *args):
        return dump(self.n)

    __add__ = __lt__ = __gt__ = __len__ = __contains__ = __setitem__ = __radd__ = __set__ = method

    def __get__(self, instance, owner):
        return dump(instance.n)

    def __sub__(self, other):
        return NotImplemented

    def __iter__(self):
        return self

    def __next__(self):
        dump(self.n)
        raise StopIteration


class Reflected(Watched):
    field = Watched(0)


class Other:
    def __rsub__(self, left):
        return dump(left.n)


class Judged(Watched):
    def __bool__(self):
        return dump(self.n) < 0

    def __hash__(self):
        return dump(self.n)

    def __iter__(self):
        return iter([dump(self.n)])


class Made(Watched):
    def __new__(cls, n, dumps):
        return object.__new__(cls)


class Dying(Watched):
    __del__ = Watched.method


def dumping(n):
    yield dump(n)
    yield dump(n) + 0.5


async def ticking(n):
    yield dump(n)


async def listening(n):
    async for _ in ticking(n):
        pass


cached = functools.cache(dump)
CALLERS = """
    Watched(n) + 1; 1 + Watched(n); Watched(n) - Other(); Watched(n) < 1; 1 if Watched(n) < 1 else 0; len(Watched(n))
    1 in Watched(n); [x for x in Watched(n)]; Reflected(n).field; Watched(n, dumps=True); cached(n); Watched(n, True)
    sum(dumping(n)); max(dumping(n)); list(dumping(n)); set(dumping(n)); sorted(dumping(n)); next(dumping(n))
    [x for x in map(dump, [n])]; sum(map(dump, [n, n])); max([n, n], key=dump); max(Watched(n) for _ in "ab")
    sum(Watched(n) for _ in "a"); max([n, n], key=lambda n: Dying(n)); next(listening(n).__await__(), None)
    any(Judged(n) for _ in "a"); set(Judged(n) for _ in "a"); sum(Judged(n)); Made(n, True); Made(n, dumps=True)
"""
for text in CALLERS.replace("\n", ";").split(";"):
    if text.strip():
        case = eval(f"lambda n: ({text}) and None or None")
        case.__name__ = text.strip()
        check(case)


@check
def modules(n):
    for function in typing.TypeVar, typing.ParamSpec, typing.TypeVarTuple, sentinel:  # noqa: F821
        for made in map(function, "AB"):
            log.append(made.__module__)
    log.append(max("AB", key=functools.partial(lambda name: typing.TypeVar(name).__module__)))
    for made in map(functools.partial(collections.namedtuple, field_names=""), "A"):
        log.append(made.__module__)
    return list(map(sys._getframemodulename, [0]))


@check
def frames(n):
    for frame in map(sys._getframe, [0, 1]):
        log.append(frame.f_code.co_name)
    del frame
    return list(map(eval, ["n % 4", "__name__"]))


@check
def future_flags(n):
    for _ in map(exec, ["def annotated(a: undefined): pass\nlog.append(annotated.__annotations__)"]):
        pass


@check
def warning(n):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in map(warnings.warn, ["a"]):
            pass
    return [(os.path.basename(it.filename), it.lineno) for it in caught]


def allocate(n):
    if n % 4 != 3:
        return 0
    tracemalloc.start(4)
    log.append([frame.lineno for frame in tracemalloc.get_object_traceback(bytearray(n))])
    tracemalloc.stop()
    return 0


@check
def allocations(n):
    return sum(map(allocate, [n]))


file.close()
