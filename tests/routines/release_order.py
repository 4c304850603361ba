"""Builtins and operators that call back into Python let go of things in the order that their C code does."""

import sys

from driver import Noisy, check, log


class Number(Noisy):
    def __init__(self, name, value):
        self.name, self.value = f"{name} {value}", value

    def __gt__(self, other):
        return self.value > other.value

    def __lt__(self, other):
        return self.value < other.value

    def __add__(self, other):
        return Number("total", self.value + other.value)

    def __radd__(self, other):
        return Number("total", self.value + other)

    def __hash__(self):
        return self.value + 0


def numbers(n, held=None):
    """In some rounds an item is unfit, or the generator fails."""
    try:
        yield Number("item", 2)
        yield Number("item", 1)
        if n % 4 == 1:
            yield Number("item", None)
        if n % 4 == 2:
            raise KeyError(3)
        yield Number("item", 3)
    finally:
        log.append("closed")


def key(held):
    return lambda item: held and Number("key", item.value)


class Source(Noisy):
    def __iter__(self):
        return Steps("iterator")


class Steps(Noisy):
    left = 3

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return Number("item", self.left % 2)


@check
def largest(n):
    return max(numbers(n)).name


@check
def least(n):
    return min(numbers(n)).name


@check
def largest_by_key(n):
    return max(numbers(n), key=key(Noisy("function"))).name


@check
def least_by_key(n):
    return min(numbers(n), key=key(Noisy("function"))).name


@check
def largest_in_a_list(n):
    return max([Number("item", 1), Number("item", 2 if n % 4 else None)], key=key(Noisy("function"))).name


@check
def largest_in_a_dict(n):
    return max({1: Number("item", 1), 2: Number("item", 0)}.values(), key=key(Noisy("function"))).name


@check
def largest_of_an_iterable(n):
    return max(Source("source"), key=key(Noisy("function"))).name


@check
def largest_of_nothing(n):
    return max({}.fromkeys(range(n % 2), Number("item", 0)).values(), key=key(Noisy("function"))).name


@check
def total(n):
    return sum(numbers(n)).name


def mapped(n):
    return map(key(Noisy("function")), [Number("item", 1), Number("item", 0) if n % 2 else Noisy("unfit")])


@check
def total_of_a_map(n):
    return sum(mapped(n)).name


@check
def largest_of_a_map(n):
    return max(mapped(n)).name


@check
def collected(n):
    return len(list(mapped(n))), len(list(numbers(n)))


@check
def collected_in_a_tuple(n):
    return len(tuple(mapped(n + 1))), len(tuple(numbers(n)))


@check
def collected_in_a_set(n):
    return len(set(numbers(n))), len(set(mapped(n)))


@check
def in_order(n):
    return len(sorted(numbers(n))), len(sorted(mapped(n)))


@check
def joined(n):
    return "".join(mapped(n))


class Verdict(Noisy):
    def __bool__(self):
        log.append("asked")
        return True


class Judge(Noisy):
    def __lt__(self, other):
        return Verdict("verdict")

    __eq__ = __contains__ = __lt__


@check
def condition(n):
    if Judge("left") < Judge("right"):
        log.append("less")
    if Judge("left") != Judge("right"):
        log.append("different")
    return Noisy("item") in Judge("container")


class Forgetful:
    def __init__(self, first=None, *rest):
        first = rest = None
        log.append("forgot")

    __getitem__ = __init__


@check
def calls_that_the_interpreter_makes_through_c(n):
    Forgetful(Noisy("first"), Noisy("second"))[Noisy("key")]


class Leaving(Noisy):
    def __get__(self, instance, owner):
        del owner.field, self
        log.append("got")

    __set__ = __get__


class Deserted:
    pass


@check
def descriptor_that_removes_itself(n):
    Deserted.field = Leaving("descriptor")
    return Deserted().field


class Counted:
    def __get__(self, instance, owner):
        return sys.getrefcount(self), sys.getrefcount(instance)

    __set__ = __get__


class Counting:
    field = Counted()


@check
def descriptor_is_held_by_the_lookup(n):
    return Counting().field


@check
def filtered(n):
    filter(key(Noisy("function")), [Noisy("item")])
    map(key(Noisy("function")), [Noisy("item")])


@check
def function_parts(n):
    def make(held):
        def made(a=Noisy("default"), *, b=Noisy("keyword default")):  # noqa: B008
            return held

        return made

    made = make(Noisy("closure"))
    made.__doc__, made.__module__, made.extra = Noisy("doc"), Noisy("module"), Noisy("attribute")
    made.__annotations__, made.__type_params__ = {"a": Noisy("annotation")}, (Noisy("parameter"),)
    log.append("made")
    del made


@check
def unbuilt_function(n):
    def make(held, annotation):
        def made(a: annotation = Noisy("default"), *, b=Noisy("keyword default")):  # noqa: B008
            return held

    make(Noisy("closure"), Noisy("annotation"))


@check
def function_globals(n):
    names = {"held": Noisy("global"), "__builtins__": {"held": Noisy("builtin")}}
    made = type(key)(check.__code__, names, None, (Noisy("default"),))
    del names
    log.append("made")
    del made


class Slotted:
    __slots__ = ("b", "a", "__dict__")


class Listed(list):
    __slots__ = ("a", "__dict__")


class Paired(tuple):
    pass


class Plain:
    pass


@check
def instances(n):
    for made in Slotted, lambda: Listed([Noisy(1), Noisy(2)]), lambda: Paired([Noisy(1), Noisy(2)]), Plain:
        made = made()
        made.d, made.a, made.b, made.c = Noisy("d"), Noisy("a"), Noisy("b"), Noisy("c")
        if n % 4 == 1:
            vars(made)
        if n % 4 == 2:
            vars(made)[Noisy("key")] = Noisy("value")
        made = None


@check
def containers(n):
    made = slice(Noisy("start"), Noisy("stop"), Noisy("step"))
    made = {Noisy("key"): Noisy("value"), "name": Noisy("named")}
    made = classmethod(Noisy("wrapped"))
    made.extra = Noisy("attribute")
    made = type(Noisy("receiver").__del__)(key(Noisy("function")), Noisy("self"))
    made = zip([Noisy("first")], (Noisy("second"),))
    made = enumerate({Noisy("key"): Noisy("value")}.items())
    made = reversed((Noisy("a"), Noisy("b")))
    made = None


@check
def removals(n):
    items = {(1,): Noisy("value"), 2: Noisy("popped")}
    del items[1,]
    items.pop(2, Noisy("default"))
    items.setdefault(3, Noisy("kept"))
    items.setdefault(3, Noisy("unused"))
    {1: Noisy("held")}.get(2, Noisy("default"))
    {"a": Noisy("first"), "b": Noisy("other"), "a": Noisy("second")}  # noqa: B018, F601
    [Noisy("a"), Noisy("b"), Noisy("c")].pop(1)
    [Noisy("a"), Noisy("b"), Noisy("c")][1:2]
    return getattr(Noisy("owner"), "name", Noisy("default"))
