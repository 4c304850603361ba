"""The two forms of `uoplift.interpreted`."""

from __future__ import annotations

import functools
import types
import weakref

from uoplift import _jit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import TypeVar

    _Target = TypeVar("_Target")

# The JIT leaves alone the code that has this as its last constant. So the mark needs no native module, and stays with a
# function that is pickled by value.
_MARK = "<uoplift.interpreted>"

# The marked copy of each live code object, by its id. A `def` that runs often would otherwise never be specialized.
_copies: dict[int, types.CodeType] = {}


class Block:
    """While any is open, the JIT holds back."""

    def __enter__(self) -> None:
        _jit.open_blocks.append(self)
        _jit.apply_blocks()

    def __exit__(self, *_: object) -> None:
        _jit.open_blocks.remove(self)
        _jit.apply_blocks()

    def __call__(self, target: _Target, /) -> _Target:
        """`@uoplift.interpreted()` means the same as without the parentheses."""
        return mark(target)


def mark(target: _Target) -> _Target:
    functions = list(_functions(target, set()))
    if not functions and not isinstance(target, type):
        raise TypeError(f"uoplift.interpreted needs a function or a class written in Python, not {target!r}")
    for function in functions:
        function.__code__ = _marked(function.__code__)
    return target


def _marked(code: types.CodeType) -> types.CodeType:
    if code.co_consts and code.co_consts[-1] is _MARK:
        return code
    if id(code) not in _copies:
        constants = (_marked(each) if isinstance(each, types.CodeType) else each for each in code.co_consts)
        _copies[id(code)] = code.replace(co_consts=(*constants, _MARK))
        weakref.finalize(code, _copies.pop, id(code), None).atexit = False
    return _copies[id(code)]


def _functions(target: object, seen: set[int]) -> Iterator[types.FunctionType]:
    """The functions that calling `target` or its methods comes down to, through the wrappers of other decorators."""
    if id(target) in seen:
        return
    seen.add(id(target))
    inner: list[object]
    if isinstance(target, type):
        # A class that an attribute merely refers to is not a part of this one.
        within = target.__qualname__ + "."
        inner = [it for it in vars(target).values() if not isinstance(it, type) or it.__qualname__.startswith(within)]
    elif isinstance(target, property):
        inner = [target.fget, target.fset, target.fdel]
    elif isinstance(target, types.MethodType | staticmethod | classmethod):
        inner = [target.__func__]
    elif isinstance(
        target, functools.partial | functools.partialmethod | functools.cached_property | functools.singledispatchmethod
    ):
        inner = [target.func]
    else:
        # Asking for the attribute itself would run the `__getattr__` of a proxy.
        own = object.__getattribute__(target, "__dict__") if callable(target) and type(target).__dictoffset__ else {}
        inner = [own["__wrapped__"]] if "__wrapped__" in own else []
    if isinstance(target, types.FunctionType):
        yield target
    for each in inner:
        yield from _functions(each, seen)
