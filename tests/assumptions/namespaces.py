"""Modules, lazy imports, and every way of changing a dict."""

import operator
import sys
import types
from functools import partial

from driver import across, case, collect

LAZY = compile("lazy " * (sys.version_info >= (3, 15)) + "import colorsys as value", "<lazy>", "exec")


def lazy_module(cls=types.ModuleType):
    module = cls("m")
    exec(LAZY, vars(module))
    return module


def unresolved():
    return vars(lazy_module())["value"]


def function(source, namespace):
    exec(source, namespace)
    return namespace.pop("read")


class Derived(types.ModuleType):
    pass


class Forgiving(types.ModuleType):
    def __getattr__(self, name):
        return name


class Generic(types.ModuleType):
    __getattribute__ = object.__getattribute__


def matched(module):
    match module:
        case types.ModuleType(value=value):
            return value


READERS = {"attribute": lambda m: m.value, "getattr": lambda m: getattr(m, "value", None), "pattern": matched}
for cls in (types.ModuleType, Derived, Forgiving, Generic):
    for sort, reader in READERS.items():
        # The modules that are read first use up the forms that take a module for constant.
        modules = [lazy_module(cls) for _ in range(9)] + [cls("m") for _ in range(8)]
        for module in modules[9:]:
            module.value = 1
        order = reversed(modules)
        across(lambda m=order, r=reader: type(r(next(m))).__name__, int, name=f"lazy_{sort}_{cls.__name__}")

ROUTES = {
    "global": "def read(): return type(value).__name__",
    "builtin": "def read(): return type(value).__name__",
    "top_level": "code = compile('type(value).__name__', '', 'eval')\ndef read(): return eval(code, globals())",
    "class_body": "def read():\n class C: found = [type(value).__name__][0]\n return C.found",
    "annotation": "def read():\n class C: type T = [value]\n return type(C.T.__value__[0]).__name__",
}
for route, source in ROUTES.items():
    builtins = {"type": type, "eval": eval, "compile": compile, "globals": globals, "__build_class__": __build_class__}
    namespace = {"__builtins__": builtins, "__name__": "m"}
    home = builtins if route == "builtin" else namespace
    home["value"] = 1
    changes = [partial(home.__setitem__, "value", value) for value in (unresolved(), 2, unresolved(), 3, unresolved())]
    across(function(source, namespace), *changes, name=f"lazy_{route}")


@case
def compiled_code_stores_a_lazy_import():
    # The interpreter's special form for loading a global relies on hearing of this.
    namespace = {"value": 0, "source": [1]}
    exec("def peek(): return type(value).__name__", namespace)
    store = function("def read():\n global value\n value = source[0]", namespace)
    peek = namespace["peek"]
    peek.__code__ = peek.__code__.replace()
    [peek() for _ in range(2)]
    across(lambda: store(), partial(namespace["source"].__setitem__, 0, unresolved()))
    print(peek())


@case
def module_changes():
    class Overriding(types.ModuleType):
        def __getattribute__(self, name):
            return "overridden"

    module = types.ModuleType("m")
    module.value = "own"
    across(
        lambda: module.value,
        partial(setattr, module, "__class__", Overriding),
        partial(setattr, module, "__class__", types.ModuleType),
        partial(delattr, module, "value"),
        partial(setattr, module, "__getattr__", str.upper),
        partial(module.__init__, "renamed"),
    )


class Text(str):
    pass


class Impostor:
    def __hash__(self):
        return hash("len")

    def __eq__(self, other):
        return other in ("len", "value")


class Reuse(dict):
    def __new__(cls):
        return cls.target


def through_an_instance(namespace):
    instance = type("Plain", (), {})()
    instance.__dict__ = namespace
    for n in range(50):
        instance.value = [n]


def refill(namespace):
    contents = {"__builtins__": namespace["__builtins__"], "value": ["refilled"]}
    namespace.clear()
    namespace.update(contents)


def from_keys(namespace):
    Reuse.target = namespace
    Reuse.fromkeys(["value"], ["from keys"])


def with_a_deleted_key(namespace):
    other = {n: n for n in range(100)} | {f"filler{n}": n for n in range(100)}
    for n in range(100):
        del other[n]
    namespace.update(other)
    namespace["value"] = ["general"]


MUTATIONS = {
    "popitem": dict.popitem,
    "pop": lambda space: space.pop("value"),
    "clear": dict.clear,
    "refill": refill,
    "or": lambda space: operator.ior(space, {"value": ["or"]}),
    "init": lambda space: space.__init__(value=["init"]),
    "pairs": lambda space: space.update([("value", ["pairs"])]),
    "setdefault": lambda space: space.setdefault("len", repr),
    "from_keys": from_keys,
    "subclass_key": lambda space: space.__setitem__(Text("value"), ["subclass"]),
    "new_subclass_key": lambda space: space.__setitem__(Text("len"), repr),
    "impostor": lambda space: space.__setitem__(Impostor(), repr),
    "general": with_a_deleted_key,
    "instance": through_an_instance,
    "exec": lambda space: exec("for value in 'abc' * 20: pass", space),
}
for sort, mutate in MUTATIONS.items():
    namespace = {}
    read = function("def read(): return value[0], len(value)", namespace)
    namespace["value"] = ["old"]
    across(read, lambda m=mutate, space=namespace: (m(space), collect()), name=f"dict_{sort}")
