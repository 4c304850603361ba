"""NumPy's objects and memory views in a trace file. Only a replay of a file that has some imports NumPy."""

from __future__ import annotations

import array
import importlib
import re
import sys
from dataclasses import dataclass
from typing import Any

SORTS = ("ndarray", "scalar", "numpy", "memoryview")

_NUMERIC_DTYPE = re.compile(r"[<>|=][?bBhHiIlLqQefdFD]")
_CLASSES = (
    "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 longlong ulonglong float32 float64 complex128".split()
)
_METHODS = ("ndarray.item", "generic.item", "generic.conjugate", "generic.conj")


@dataclass(frozen=True)
class Memory:
    """The bytes of an array that its views share. A file holds them as a `bytearray`."""

    owner: Any


def _loaded() -> Any:
    numpy = sys.modules.get("numpy")
    return numpy if "ndarray" in getattr(numpy, "__dict__", ()) else None


def is_array(value: object) -> bool:
    return (numpy := _loaded()) is not None and type(value) is numpy.ndarray


def _address(values: Any) -> int:
    return int(values.__array_interface__["data"][0])


def _dtype_name(dtype: Any) -> str | None:
    name = f"{dtype.byteorder}{dtype.char}"
    return name if _NUMERIC_DTYPE.fullmatch(name) else None


def _named(numpy: Any, name: str) -> Any:
    """A part of NumPy that a file may name. These compute, and reach nothing outside."""
    if name in _METHODS:
        owner, _, method = name.partition(".")
        return vars(vars(numpy)[owner]).get(method)
    found = vars(numpy).get(name)
    return found if name in _CLASSES or type(found) is numpy.ufunc else None


def describe(value: Any, memories: dict[int, Memory]) -> tuple[str, list[object]] | None:
    """The sort of a value and its parts. `memories` has those of the arrays so far, by their owners' ids."""
    if type(value) is memoryview:
        return _describe_view(value)
    if (numpy := _loaded()) is None:
        return None
    if type(value) is numpy.ndarray:
        return _describe_array(value, memories)
    if (
        issubclass(type(value), numpy.generic)
        and (dtype := _dtype_name(value.dtype))
        and type(value) is value.dtype.type
    ):
        return "scalar", [dtype, value.tobytes().hex()]
    names = (*_CLASSES, *_METHODS, *([value.__name__] if type(value) is numpy.ufunc else []))
    return next((("numpy", [name]) for name in names if _named(numpy, name) is value), None)


def _describe_view(view: memoryview) -> tuple[str, list[object]] | None:
    try:
        source: Any = view.obj
    except ValueError:  # It has been released.
        return None
    is_whole = type(source) in (bytes, bytearray, array.array) and view.nbytes == memoryview(source).nbytes
    return ("memoryview", [source, view.format, view.shape, view.readonly]) if is_whole and view.c_contiguous else None


def _describe_array(values: Any, memories: dict[int, Memory]) -> tuple[str, list[object]] | None:
    owner = values
    while is_array(owner.base):
        owner = owner.base
    if not (dtype := _dtype_name(values.dtype)) or not owner.flags.forc or owner.dtype.hasobject:
        return None
    exporter = owner.base.obj if type(owner.base) is memoryview else owner.base
    is_whole = type(exporter) in (bytearray, array.array) and memoryview(exporter).nbytes == owner.nbytes
    memory = exporter if is_whole else memories.setdefault(id(owner), Memory(owner))
    offset = _address(values) - _address(owner)
    # Asking the flags whether it is writable can warn.
    is_read_only = values.__array_interface__["data"][1]
    return "ndarray", [memory, dtype, values.shape, values.strides, offset, is_read_only]


def make(sort: str, parts: list[Any]) -> Any:
    """The opposite of `describe`. It gives None for what this process lacks."""
    if sort == "memoryview":
        source, item_format, shape, is_read_only = parts
        view = memoryview(source).cast("B").cast(item_format, shape)
        return view.toreadonly() if is_read_only else view
    try:
        numpy = importlib.import_module("numpy")
    except ImportError:
        return None
    if sort == "numpy":
        return _named(numpy, parts[0])
    dtype = parts[0 if sort == "scalar" else 1]
    if not _NUMERIC_DTYPE.fullmatch(dtype):
        raise ValueError(f"`{dtype}` is no numeric dtype")
    if sort == "scalar":
        return numpy.frombuffer(bytes.fromhex(parts[1]), dtype)[0]
    memory, _, shape, strides, offset, is_read_only = parts
    # Going through `frombuffer` keeps the memory from being resized. NumPy checks the bounds.
    values = numpy.ndarray(shape, dtype, numpy.frombuffer(memory, "B"), offset, strides)
    values.flags.writeable = not is_read_only
    return values
