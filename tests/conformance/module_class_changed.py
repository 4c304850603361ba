"""Hot code sees that a module has been given another class.

A property that hides one of the module's own names is left out: from 3.14 on, the interpreter calls it only until it
has specialized the load.
"""

import types


class WithProperty(types.ModuleType):
    absent = property(lambda self: "property")


class WithValue(types.ModuleType):
    present = absent = "class"


class WithFallback(types.ModuleType):
    def __getattr__(self, name):
        return "fallback"


class WithHook(types.ModuleType):
    def __getattribute__(self, name):
        return "hook"


def read(classes):
    seen = []
    for cls in classes:
        if cls:
            module.__class__ = cls
        seen.append((module.present, getattr(module, "absent", None)))
    return seen


for cls in (WithProperty, WithValue, WithFallback, WithHook):
    module = types.ModuleType("module")
    module.present = "module"
    read.__code__ = read.__code__.replace()
    print(cls.__name__, read([None] * 200 + [cls] + [None] * 4 + [types.ModuleType, None])[199:])
