"""Functions whose parts are replaced, with and without a version, by every route that inlines them."""

import _testcapi
import types
from functools import cache, partial

from driver import across, case


def maker(tag):
    def original(self=None, other=None, *, keyword="keyword"):
        return tag, other, keyword

    return original


def replacement(tag):
    return lambda self=None, other=None, *, keyword=None: ("replaced", tag)


def instance(name, value):
    return type("C", (), {name: value})()


ROUTES = {
    "call": lambda f: lambda: f(),
    "keywords": lambda f: lambda: f(self=1),
    "unpacked": lambda f, args=(1,): lambda: f(*args),
    "bound": lambda f: partial(lambda m: lambda: m(), types.MethodType(f, 1))(),
    "method": lambda f: partial(lambda o: lambda: o.method(), instance("method", f))(),
    "item": lambda f: partial(lambda o: lambda: o[1], instance("__getitem__", f))(),
    "operator": lambda f: partial(lambda o: lambda: o + 1, instance("__add__", f))(),
    "instance": lambda f: partial(lambda o: lambda: o(), instance("__call__", f))(),
    "new": lambda f: partial(lambda c: lambda: c(), type("C", (), {"__new__": f}))(),
    "key": lambda f: lambda: [*map(f, [1])],
    "cached": lambda f: partial(lambda c, keys: lambda: c(next(keys)), cache(f), iter(range(99)))(),
}
CHANGES = {
    "vectorcall": _testcapi.function_setvectorcall,
    "code": lambda f: setattr(f, "__code__", replacement(0).__code__),
    "defaults": lambda f: setattr(f, "__defaults__", (1, 2, 3)),
    "keyword_defaults": lambda f: f.__kwdefaults__.update(keyword="changed"),
    "closure": lambda f: _testcapi.function_set_closure(f, (types.CellType("changed"),)),
}
for route, reach in ROUTES.items():
    for sort, change in CHANGES.items():
        # With a version, only the first is not covered by the same guards as without.
        for has_version in (False, True)[: 1 + (sort == "vectorcall")]:
            function = maker("tag")
            if not has_version:
                function.__defaults__ = (None, "default")
            read = reach(function)
            read.__code__ = read.__code__.replace()
            across(read, partial(change, function), name=f"{route}_{sort}_{has_version}")


@case
def generator_keeps_the_name_that_its_function_had():
    def numbers():
        yield 1

    names = ["first"]

    def rename():
        numbers.__name__ = numbers.__qualname__ = names[-1]

    rename()
    across(
        lambda: (numbers(), rename())[0].__qualname__, partial(names.append, "second"), partial(names.append, "third")
    )
