# uops: _LOAD_SPECIAL_METHOD _LOAD_SPECIAL _POP_EXCEPT _IMPORT_NAME _IMPORT_FROM _LOAD_BUILD_CLASS _DELETE_GLOBAL
# uops: _DELETE_NAME _LOAD_LOCALS _LOAD_FROM_DICT_OR_DEREF _CALL_INTRINSIC_1 _CALL_INTRINSIC_2 _UNARY_POSITIVE_NUMBER
# uops: _MATCH_SEQUENCE _MATCH_MAPPING _GET_LEN_LIST _GET_LEN _MATCH_KEYS _MATCH_CLASS_PLAIN _MATCH_CLASS
import sys
from collections import deque, namedtuple
from dataclasses import dataclass

from driver import cases, check, each


class Manager:
    def __enter__(self):
        return "entered"

    def __exit__(self, *exception):
        print("exit", exception[0])
        return exception[0] is ZeroDivisionError


class Static:
    __enter__ = staticmethod(lambda: "static")
    __exit__ = staticmethod(lambda *_: None)


class OnlyAsync:
    async def __aenter__(self): ...
    async def __aexit__(self): ...


@cases((Manager, 1), (Manager, 0), (Manager, ""), (Static, 1), (OnlyAsync, 1), (int, 1))
def context(cls, divisor):
    with cls() as name:
        return name, 1 / divisor


@cases(*each(KeyError, ValueError))
def loop_in_handler(cls):
    try:
        raise cls
    except KeyError:
        for _ in range(9):
            inside = sys.exception()
    return inside, sys.exception()


@cases(*each(0, 1, 2))
def imports(which):
    import os.path

    if which == 1:
        from os import absent
    if which == 2:
        import absent
    from math import pi

    return os.sep, pi


@cases(*each(1, 2))
def deletes(times):
    global temporary
    temporary = 1
    for _ in range(times):
        del temporary


@cases(*each(1, "a"))
def class_body(outer):
    class Made[T: int]:
        for index in range(9):
            copy = outer
            del copy
            last = +outer

    def generic[T: int](): ...

    return Made.last, Made.__type_params__, generic.__type_params__


check(lambda x: +x, *each(1, 2.5, True, "a"))


@dataclass
class Pair:
    left: object
    right: object


@dataclass(slots=True)
class Slotted:
    left: object


class Twice:
    __match_args__ = ("a", "a")
    a = 1


Point = namedtuple("Point", "x y")
half = Pair(1, 2)
del half.right


def describe(subject):
    match subject:
        case Pair(0, right=right) | Slotted(right):
            return "zero or slotted", right
        case Pair(left, right) | Point(left, y=right):
            return "pair", left, right
        case int(number) | float(number):
            return "number", number
        case Twice(_, _):
            return "twice"
        case [first, *rest]:
            return "sequence", first, rest
        case {"key": value, **rest}:
            return "mapping", value, rest


SUBJECTS = [
    Pair(0, 1),
    Pair(1, 2),
    Slotted(3),
    Point(4, 5),
    True,
    2.5,
    Twice(),
    [1, 2],
    deque([1]),
    "ab",
    {"key": 1, 2: 3},
]
check(describe, *each(*SUBJECTS))
print([describe(subject) for subject in [half, Pair(1, 2)] * 9])
