# uops: _IMPORT_NAME_LOADED _IMPORT_FROM_MODULE
import builtins
import importlib._bootstrap
import sys
import types
import warnings
from importlib.machinery import ModuleSpec

from driver import outcome


def module(name, is_package=False, **members):
    made = sys.modules[name] = types.ModuleType(name)
    made.__spec__ = ModuleSpec(name, None, is_package=is_package)
    vars(made).update(members, __package__=made.__spec__.parent, **{"__path__": []} if is_package else {})
    return made


SOURCE = """
def absolute():
    import top.inner.leaf, top.other as other
    from top.inner.leaf import value
    from top import inner, constant
    return top.__name__, other.__name__, value, inner.__name__, constant
def relative():
    from . import leaf
    from .. import constant
    from ..other import value
    return leaf.__name__, constant, value
"""


class Spec:
    parent = "top.inner"

    @property
    def _initializing(self):
        print("asked")


def noting(function):
    return lambda *args, **named: (print(function.__name__), function(*args, **named))[1]


CHANGES = [
    "leaf.value = 5",
    "del leaf.value",
    "del top.constant",
    "del top.constant; top.__getattr__ = lambda name: name",
    "leaf.__getattr__ = lambda name: print(name) or 1 / 0",
    "module('top.other', value=7)",
    "del sys.modules['top.other']",
    "del sys.modules['top']",
    "sys.modules['top.other'] = None",
    "sys.modules['top.other'] = types.SimpleNamespace(value=8)",
    "other.__spec__ = Spec()",
    "other.__spec__._initializing = True",
    "del other.__spec__",
    "leaf.__package__ = 'top'",
    "leaf.__spec__.name = 'top.leaf'",
    "leaf.__spec__.submodule_search_locations = []",
    "builtins.__import__ = noting(builtins.__import__)",
    "builtins.hasattr = noting(builtins.hasattr)",
    "importlib._bootstrap._handle_fromlist = noting(importlib._bootstrap._handle_fromlist)",
]
if hasattr(sys, "get_lazy_imports"):
    CHANGES.append("del top.other; exec('lazy import top.other', {}); watched = top")

warnings.simplefilter("always")
warnings.showwarning = lambda message, *rest: print(message)
for change in CHANGES:
    usual = builtins.__import__, builtins.hasattr, importlib._bootstrap._handle_fromlist
    leaf, other = module("top.inner.leaf", value=1), module("top.other", value=2)
    top = watched = module("top", True, constant=3, other=other, inner=module("top.inner", True, leaf=leaf))
    exec(SOURCE, vars(leaf))
    for number in range(8):
        if number == 6:
            exec(change)
        results = outcome(leaf.relative, ()), outcome(leaf.absolute, ())
        if number >= 5:
            print(change, results, "other" in vars(watched))
    builtins.__import__, builtins.hasattr, importlib._bootstrap._handle_fromlist = usual
