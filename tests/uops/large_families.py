# uops: _LOAD_ATTR_BOUND_METHOD_CACHED _LOAD_ATTR_CLASS_METHOD_CACHED _LOAD_ATTR_GETTER_CACHED_FRAME _LOAD_ATTR_CACHED
# uops: _CALL_LOOKUP_CACHED_FRAME _STORE_ATTR_PLAIN _CALL_SETATTR_PLAIN _LOAD_SUPER_ATTR_METHOD_CACHED
# uops: _LOAD_SUPER_ATTR_CACHED _CALL_ISINSTANCE_ABSTRACT
import abc
import collections
import datetime
import sys
import types
from collections.abc import Mapping, Sized

from driver import cases, each


class Root:
    def method(self):
        return "root"

    @classmethod
    def make(cls):
        return cls.__name__

    @staticmethod
    def static():
        return "static"


class Base(Root):
    """Documented."""

    value = "class"

    def method(self):
        return super().method(), super().make(), super().static(*())

    @property
    def computed(self):
        return self.own


class Meta(type):
    value = "meta"
    make = classmethod(lambda cls: "meta")
    computed = property(lambda cls: "meta property")


class Doc:
    def __get__(self, instance, owner):
        return "computed docstring"


FAMILY = [type(f"Kind{number}", (Base,), {}) for number in range(14)]
ODD = [
    type("Slots", (Base,), {"__slots__": ("own",)}),
    type("Table", (Base, dict), {}),
    type("Error", (Base, Exception), {}),
    type("Hook", (Base,), {"__getattr__": lambda self, name: "hook"}),
    type("Mixed", (Base, type("Late", (Root,), {"method": lambda self: "late", "static": None})), {}),
    type("Documented", (Base,), {"__doc__": Doc(), "make": lambda self: "plain"}),
    type("Frozen", (Base,), {"__setattr__": lambda self, name, value: None}),
    Meta("WithMeta", (Base,), {}),
    Meta("OnlyMeta", (), {}),
]


def crowd():
    made = [cls() for cls in FAMILY + ODD]
    for owner in made[::2]:
        owner.own = 1
    made[3].make = made[5].method = lambda: "hidden"
    vars(made[6])
    made[7].__dict__ = {"own": 2, 3: 4}
    others = [
        datetime.timedelta(3),
        collections.namedtuple("Pair", "own value")(1, 2),
        types,
        crowd,
        KeyError(1),
        [],
        None,
    ]
    return made + FAMILY + ODD + others


def attempt(action, owner):
    try:
        result = action(owner)
    except (AttributeError, TypeError) as error:
        return str(error)
    return result if isinstance(result, (str, int, tuple)) else type(result).__name__


ACTIONS = """
    x.own; x.value; x.computed; x.method(); x.method(*()); x.make(); x.make(*()); x.static(); x.__doc__; x.__name__
    x.__class__.__name__; x.__module__; x.days; x.args; list(x.__dict__)[:1]; x.append(1); x.fromkeys("a")
    getattr(x, "computed", "default"); hasattr(x, "computed"); hasattr(x, "own"); getattr(x, "".join(("o", "wn")))
    isinstance(x, (Sized, Mapping)); isinstance(x, (int, Base, Meta)); isinstance(x, Mapping)
"""
for text in ACTIONS.replace("\n", ";").split(";"):
    if text.strip():
        action = eval(f"lambda x: {text}")
        print(text, [[attempt(action, owner) for owner in crowd()] for _ in range(6)][-2:])


@cases(())
def stores():
    owners = crowd()[: len(FAMILY + ODD)]
    for step, owner in enumerate(owners * 3):
        owner.own = step
        setattr(owner, "".join(("la", "te")) if step % 5 == 0 else "late", step)
        object.__setattr__(owner, "direct" if step % 2 else "own", step)
    return [[(key, key is sys.intern(str(key)), value) for key, value in vars(owner).items()] for owner in owners]


@cases(*each("nothing", "register", "reset", "class", "method", "global", "code", "data"))
def abstract(change):
    class Meta(abc.ABCMeta):
        pass

    class Shape(metaclass=Meta):
        pass

    class Square(Shape):
        pass

    class Stranger:
        pass

    method, checker = abc.ABCMeta.__instancecheck__, abc._abc_instancecheck
    code, seen = method.__code__, []
    changes = {
        "nothing": lambda: None,
        "register": lambda: Shape.register(Stranger),
        "reset": lambda: (Shape._abc_caches_clear(), setattr(Shape, "__subclasshook__", lambda other: True)),
        "class": lambda: setattr(Stranger, "__getattribute__", lambda *_: Square),
        "method": lambda: setattr(Meta, "__instancecheck__", lambda cls, value: value is None),
        "global": lambda: setattr(abc, "_abc_instancecheck", lambda cls, value: value is None),
        "code": lambda: setattr(method, "__code__", (lambda cls, value: value is None).__code__),
        "data": lambda: setattr(Shape, "_abc_impl", Sized._abc_impl),
    }
    loop = types.FunctionType(ask.__code__.replace(), globals())
    try:
        loop([Square(), Stranger(), None, []], Shape, changes[change], seen)
    finally:
        method.__code__, abc._abc_instancecheck = code, checker
    return seen[-20:]


def ask(values, shape, change, seen):
    for step in range(60):
        seen.append(isinstance(values[step % 4], (int, shape)))
        if step == 47:
            change()
