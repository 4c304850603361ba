"""Classes that change in ways that CPython reports late, or not at all."""

import _testlimitedcapi
import ctypes
import gc
import types
from functools import partial, partialmethod

from driver import across, case, collect

# 3.13 cannot freeze a class.
freeze = getattr(_testlimitedcapi, "type_freeze", id)


class Custom(type):
    def mro(cls):
        return super().mro()


def holding(value, *bases, meta=type):
    return meta("Holder", bases, {"table": [value] * 3, "method": lambda self: value})


def reader(instance):
    def read():
        return instance.table[0], instance.method(), type(instance).table[1]

    return types.FunctionType(read.__code__.replace(), globals(), closure=read.__closure__)


def rebase(cls, *bases):
    cls.__bases__ = bases
    collect()


def use_up_versions(cls):
    for n in range(1100):
        cls.counter = n
        assert cls.counter == n


def poke(cls, name, value):
    """Changes any class as C code may."""
    gc.get_referents(cls.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


for depth in range(3):
    for meta in (type, Custom):
        for spent in (False, True):
            line = [type("Middle", (holding("old"),), {})]
            line.append(type("Child", (line[-1],), {}))
            line.append(type("Leaf", (line[-1],), {}))
            if spent:
                use_up_versions(line[0])
            across(
                reader(line[depth]()),
                partial(rebase, line[0], holding("new", meta=meta)),
                partial(setattr, line[0], "table", ["own"] * 3),
                partial(delattr, line[0], "table"),
                partial(rebase, line[0], holding("third")),
                name=f"new_base_{depth}_{meta.__name__}_{spent}",
            )


@case
def metaclass_gets_an_mro():
    class Meta(type):
        pass

    cls = Meta("C", (holding("old"),), {})
    across(reader(cls()), lambda: setattr(Meta, "mro", lambda cls: type.mro(cls)), lambda: rebase(cls, holding("new")))


@case
def failed_assignment_takes_the_version_for_good():
    first, second = holding("first"), type("Second", (), {})
    cls = type("C", (first,), {})
    conflicting = type("D", (second, cls), {})

    def fail():
        try:
            cls.__bases__ = (holding("new", meta=Custom), second)
        except TypeError:
            print("refused", conflicting.__name__)

    across(reader(cls()), fail, lambda: setattr(cls, "table", ["own"] * 3), lambda: setattr(cls, "table", [1, 2]))


@case
def code_runs_while_bases_are_assigned():
    class Curious(type):
        def mro(cls):
            print([read() for _ in range(20)][-1])
            return super().mro()

    cls = type("C", (holding("old"),), {})
    read = reader(cls())
    child = Curious("D", (cls,), {})
    across(read, lambda: rebase(cls, holding("new", meta=Custom)), lambda: rebase(cls, holding("third")))
    return child


@case
def mro_names_a_stranger():
    stranger = holding("strange")

    class Meta(type):
        def mro(cls):
            return [cls, stranger, object]

    instance = Meta("C", (), {})()
    across(reader(instance), lambda: setattr(stranger, "table", [1, 2]), lambda: setattr(stranger, "method", id))
    # The class's slots know nothing of these.
    for name, read in [("len", lambda: len(instance)), ("add", lambda: instance + 1), ("bool", lambda: not instance)]:
        across(read, partial(setattr, stranger, f"__{name}__", lambda *args: False), name=f"stranger_{name}")


@case
def mro_leaves_out_a_base():
    class Meta(type):
        def mro(cls):
            return [cls, *cls.__base__.__mro__[1:]]

    middle = type("Middle", (holding("old"),), {})
    across(reader(Meta("C", (middle,), {})()), lambda: rebase(middle, holding("new")))


@case
def class_without_versions():
    base = holding("old")
    use_up_versions(base)
    instance = type("C", (base,), {})()
    changes = {"table": [1, 2], "method": lambda self: 3, "__getattribute__": lambda self, name: "ab"}
    across(reader(instance), *(partial(setattr, base, *change) for change in changes.items()))


@case
def dead_class_whose_dict_is_kept():
    instances, kept = [], []

    def renew(value):
        instances.clear()
        collect()
        cls = holding(value, meta=Custom)
        kept.append(cls.__dict__)
        instances.append(cls())

    renew(0)
    across(lambda: instances[0].table[0], *(partial(renew, n) for n in range(1, 5)))


@case
def class_gets_another_metaclass():
    class Plain(type):
        pass

    class Nosy(type):
        table = property(lambda cls: "meta")

        def __call__(cls):
            return "called"

        def __instancecheck__(cls, value):
            return True

    cls = holding("old", meta=Plain)
    across(lambda: (cls.table[0], type(cls()).__name__, isinstance(1, cls)), lambda: setattr(cls, "__class__", Nosy))


@case
def attribute_of_a_metaclass_becomes_a_descriptor():
    class Rival:
        def __call__(self, *args):
            return type.__new__(*args)

    class Meta(type):
        pass

    class C(metaclass=Meta):
        def __new__(cls):
            return "own"

    def promote():
        Rival.__get__ = lambda *args: lambda cls: "rival"
        Rival.__set__ = None

    Meta.__new__ = Rival()
    across(lambda: C(), promote)


@case
def frozen_class_refuses_stores():
    class Counted:
        count = 0

    def bump():
        Counted.count = 1.5

    across(bump, int, int, partial(freeze, Counted))


@case
def c_code_changes_a_built_in_class():
    across(
        lambda: ("ab".title(), getattr(1.5, "unit", None), hasattr([], "unit")),
        partial(poke, str, "title", lambda self: "poked"),
        partial(poke, float, "unit", "m"),
    )
    across(lambda: (1.5).unit, *(partial(poke, float, "unit", [n]) for n in range(5)), name="built_in_value")


@case
def c_code_changes_a_frozen_class():
    cls = holding("old")
    freeze(cls)
    across(reader(cls()), *(lambda n=n: (poke(cls, "table", [n] * 3), collect()) for n in range(5)))


class Reflecting:
    def __add__(self, other):
        return "add"

    def __or__(self, other):
        return "or"

    def reflect(self, name, other):
        return name


class Binding:
    def __get__(self, instance, owner):
        print("bound to", owner.__name__)
        return lambda other: "radd"


class Asking(type):
    def __getattribute__(cls, name):
        return cls if name == "__radd__" else super().__getattribute__(name)


REFLECTED = {
    "function": lambda self, other: "radd",
    "partial": partialmethod(Reflecting.reflect, "radd"),
    "classmethod": classmethod(lambda cls, other: "radd"),
    "binding": Binding(),
}
for sort, reflected in REFLECTED.items():
    for meta in (type, Asking):
        base = meta("Base", (Reflecting,), {"__radd__": reflected})
        pair = base(), meta("Derived", (base,), {})()
        across(lambda pair=pair: (pair[0] + pair[1], pair[0] | pair[1]), name=f"reflected_{sort}_{meta.__name__}")


@case
def operands_get_another_metaclass():
    class Plain(type):
        pass

    base = Plain("Base", (Reflecting,), {"__radd__": REFLECTED["function"]})
    left, right = base(), Plain("Derived", (base,), {})()
    across(lambda: left + right, lambda: setattr(type(right), "__class__", Asking))


@case
def class_dies_under_its_only_instance():
    classes = [type("C", (), {"tag": 0})]

    def renew():
        classes[0] = type("C", (), {"tag": classes[0].tag + 1}) if steps and steps.pop() else classes[0]
        collect()

    steps = []
    [classes[0]() for _ in range(40)]
    across(lambda: (classes[0](), renew())[0].tag, lambda: steps.append(True))
