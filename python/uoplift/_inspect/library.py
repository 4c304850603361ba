"""The parts of the standard library that a trace file may name. They compute, and reach nothing outside."""

import _operator
import _random
import array
import bisect
import builtins
import collections
import heapq
import math
import types

_BUILTINS = """
    abs all any ascii bin callable chr divmod enumerate filter format hash hex isinstance issubclass iter len map max
    min next oct ord pow range repr reversed round slice sorted sum super type zip
    ArithmeticError AssertionError AttributeError Exception IndexError KeyError LookupError NotImplementedError
    OverflowError RuntimeError StopIteration TypeError ValueError ZeroDivisionError
""".split()

# Instances of these are captured, and their public methods may be called.
DATA_CLASSES: tuple[type, ...] = (
    *(object, bool, int, float, complex, str, bytes, bytearray, tuple, list, dict, set, frozenset),
    *(array.array, collections.deque, collections.defaultdict, _random.Random, types.NoneType),
)


def _objects() -> dict[str, object]:
    found: dict[str, object] = {name: getattr(builtins, name) for name in _BUILTINS}
    for cls in DATA_CLASSES:
        found[cls.__name__] = cls
        for name, member in vars(cls).items():
            if isinstance(member, types.MethodDescriptorType) and not name.startswith("_"):
                found[f"{cls.__name__}.{name}"] = member
    for module in (math, bisect, heapq, _operator):
        for name, member in vars(module).items():
            if isinstance(member, types.BuiltinFunctionType) and not name.startswith("_"):
                found[f"{module.__name__}.{name}"] = member
    # Without an argument it gives each run other numbers.
    del found["Random.seed"]
    return found | {
        "object.__new__": object.__new__,
        "tuple.__new__": tuple.__new__,
        "object.__init__": object.__init__,
    }


OBJECTS = _objects()
NAMES = {id(value): name for name, value in OBJECTS.items()}
