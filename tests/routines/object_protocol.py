"""Python code that the interpreter reaches through C finds the same depth, counts and errors when it is inlined."""

import abc
import sys

from driver import Noisy, check, log

LIMIT = 40
depth = 0


class Deeper:
    """Adding to it, or storing in it, goes on with a recursion without a call instruction."""

    def __init__(self, make):
        self.__dict__["make"] = make

    def __add__(self, other):
        global depth
        depth += 1
        self.make(self)

    def __setattr__(self, name, value):
        self + 1


def family(base):
    class Calls(base):
        def __init__(self, deeper):
            deeper.__add__(1)

    class Adds(base):
        def __init__(self, deeper):
            deeper + 1

    class StoresInAnother(base):
        def __init__(self, deeper):
            deeper.child = self

    class StoresByProperty(base):
        def __init__(self, deeper):
            self.child = deeper

        child = property(None, lambda self, deeper: deeper + 1)

    class StoresByHook(base):
        def __init__(self, deeper):
            self.child = deeper

        def __setattr__(self, name, deeper):
            deeper + 1

    return Calls, Adds, StoresInAnother, StoresByProperty, StoresByHook


def depths(call, cls):
    """How far a recursion gets that goes through `call`, once the interpreter has specialized it."""
    global depth
    deeper, seen, limit = Deeper(eval(f"lambda deeper: {call}", {"cls": cls})), [], sys.getrecursionlimit()
    sys.setrecursionlimit(LIMIT)
    for _ in range(12):
        depth = 0
        try:
            deeper + 1
        except RecursionError:
            seen.append(depth)
    sys.setrecursionlimit(limit)
    return sorted(set(seen[4:]))


for base, call in [
    (dict, "cls(deeper)"),
    (Exception, "cls(deeper)"),
    (abc.ABC, "cls(deeper)"),
    (object, "cls(deeper=deeper)"),
    (object, "cls(*[deeper])"),
]:
    print(base.__name__, call, [depths(call, cls) for cls in family(base)])


class Secretive(type):
    def __getattribute__(cls, name):
        raise AttributeError("hidden")


class Secret(metaclass=Secretive):
    pass


@check
def a_metaclass_finds_nothing(n):
    return Secret.absent


class Counting:
    def __set__(self, owner, value):
        log.append((sys.getrefcount(self), sys.getrefcount(owner), sys.getrefcount(value)))


class Counted:
    field = Counting()


@check
def a_descriptor_is_held_while_it_sets(n):
    owner, value = Counted(), []
    owner.field = value
    Counted().field = []


class Reticent:
    def __getattribute__(self, name):
        raise AttributeError("hidden")


# The interpreter specializes for no function that has lost its version.
Reticent.__getattribute__.__defaults__ = None


@check
def a_hook_that_is_called_through_c_finds_nothing(n):
    return Reticent().absent


class Shy:
    def __getattribute__(self, name):
        raise AttributeError("hidden")


@check
def a_rare_hook_finds_nothing(n):
    return (Shy() if n % 16 == 9 else Noisy("usual")).name
