"""Describes the objects that a trace can reach, without changing them or running any of the program's code."""

from __future__ import annotations

import _random
import array
import builtins
import collections
import gc
import operator
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from uoplift import _jit
from uoplift._inspect import arrays, library
from uoplift._inspect.terms import INDEX, NULL, WORDS, Description, Entry, Slot, State, Term, text

# The program may replace a built-in function with one of its own.
globals()["__builtins__"] = dict(vars(builtins))

# How many values a recording holds at most. What lies further from the frame is left opaque.
BUDGET = 250_000
_CHARACTERS_PER_VALUE = 16

_WORDS = {id(value): word for word, value in WORDS.items()}
_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8
_NEVER_COPIED = ("__del__", "__annotate_func__", "__init_subclass__", "__set_name__")
_SEQUENCES: tuple[Iterable[object], ...] = ([], (), "", "é", b"", bytearray(), array.array("b"))
_SEQUENCE_ITERATORS = {type(iter(sample)) for sample in _SEQUENCES}
_INDEXING_ITERATOR = type(iter(type("Indexed", (), {"__getitem__": None})()))
_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}
_DICT_ITERATORS = {type(iter(getattr({}, name)())): name for name in _VIEWS.values()}

Parts = tuple[str, list[Term]]


class _LeftOpaque(Exception):
    """Its argument says what the object is."""


def _of_class(cls: type, name: str) -> Any:
    """An attribute that `type` defines, whatever the metaclass makes of it."""
    return vars(type)[name].__get__(cls)


def _lookup(cls: type, name: str) -> Any:
    entries = (_of_class(base, "__dict__") for base in _of_class(cls, "__mro__"))
    return next((found[name] for found in entries if name in found), None)


def _is_python_class(cls: type) -> bool:
    return bool(_of_class(cls, "__flags__") & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE)


def builtin_base(cls: type) -> Any:
    return next(base for base in _of_class(cls, "__mro__") if not _is_python_class(base))


def _hashes_plainly(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_hashes_plainly, key))
    return type(_lookup(type(key), "__hash__")) is types.WrapperDescriptorType


class Capture:
    """Of namespaces, classes and instances it copies only the names that `codes` mention."""

    def __init__(self, codes: Iterable[types.CodeType], budget: int = BUDGET, named: Mapping[str, object] = {}) -> None:
        self._codes = {id(code): code for code in codes}
        self._wanted = dict.fromkeys(name for code in self._codes.values() for name in code.co_names)
        self._budget = budget
        # Holding each object keeps its id from being reused.
        self._seen = {id(value): (name, value) for name, value in named.items()}
        self._pending = collections.deque(self._seen.values())
        self._namespaces: set[int] = set()
        self._prefix = "new_" if named else ""
        self._counts: collections.Counter[str] = collections.Counter()
        self._memories: dict[int, arrays.Memory] = {}
        self._attribute_names: dict[int, list[str]] = {}

    def state(self, frame: Entry) -> State:
        function, local, stack, namespace = frame
        entry = [self.term(function), self.slots(local), self.slots(stack)]
        if isinstance(namespace, tuple) and namespace:
            entry.append(self.namespace(namespace[0]))
        return {"entry": entry, "objects": self.objects()}

    def slots(self, slots: list[Slot]) -> list[Term]:
        return [[INDEX, str(slot)] if isinstance(slot, int) else self.term(slot[0]) if slot else NULL for slot in slots]

    def term(self, value: Any) -> Term:
        self._budget -= 1
        cls = type(value)
        if cls is float or (cls is int and value.bit_length() <= 64):
            return repr(value)
        if cls is str and len(value) <= 100 and value.isascii():
            return text(value)
        if id(value) in _WORDS:
            return _WORDS[id(value)]
        if id(value) not in self._seen:
            stem = "".join(filter(str.isalnum, self._stem(value))) or "object"
            self._counts[stem] += 1
            self._seen[id(value)] = entry = (f"@{self._prefix}{stem}_{self._counts[stem]}", value)
            self._pending.append(entry)
        return self._seen[id(value)][0]

    def objects(self) -> list[Description]:
        """Describes all that has been mentioned, nearest first."""
        found: list[Description] = []
        while self._pending:
            name, value = self._pending.popleft()
            try:
                sort, parts = self._describe(value)
            except _LeftOpaque as opaque:
                sort, parts = "opaque", [text(opaque.args[0])]
            found.append({"name": name, "sort": sort, "parts": parts})
        return found

    def _stem(self, value: Any) -> str:
        if type(value) is types.FunctionType or id(value) in library.NAMES:
            return str(value.__name__)
        return str(_of_class(type(value), "__name__")).lower()

    def namespace(self, namespace: object) -> Term:
        self._namespaces.add(id(namespace))
        return self.term(namespace)

    def _terms(self, values: Iterable[object]) -> list[Term]:
        return [self.term(value) for value in values]

    def _entries(self, mapping: Mapping[str, object], names: Iterable[str]) -> list[Term]:
        return [[text(name), self.term(mapping[name])] for name in names if name in mapping]

    def _afford(self, size: int, what: str) -> None:
        if size > self._budget:
            raise _LeftOpaque(f"{what}, which was beyond the size of a recording")

    def _describe(self, value: Any) -> Parts:
        cls = type(value)
        if id(value) in library.NAMES:
            return "library", [text(library.NAMES[id(value)])]
        if cls is dict and id(value) in self._namespaces:
            return "namespace", self._entries(value, self._wanted)
        if cls is arrays.Memory:
            self._afford(value.owner.nbytes // _CHARACTERS_PER_VALUE, "a large array")
            self._budget -= value.owner.nbytes // _CHARACTERS_PER_VALUE
            return "bytearray", [text(value.owner.tobytes("A").hex())]
        if described := arrays.describe(value, self._memories):
            return described[0], self._terms(described[1])
        if issubclass(cls, type):
            return self._class(value)
        if _is_python_class(cls):
            return self._instance(value)
        describers: tuple[Callable[[Any, Any], Parts | None], ...] = (self._data, self._program, self._iterator)
        for describe in describers:
            if parts := describe(cls, value):
                return parts
        name = f"{cls.__module__}.{cls.__name__}".removeprefix("builtins.")
        raise _LeftOpaque(f"a `{name}` object")

    def _data(self, cls: Any, value: Any) -> Parts | None:
        """`value` may be of a subclass of `cls`, whose methods must not run."""
        if cls in (list, tuple, set, frozenset, collections.deque, array.array, dict, collections.defaultdict):
            self._afford(cls.__len__(value), f"the {cls.__name__} of {cls.__len__(value)} items")
            if issubclass(cls, (dict, set, frozenset)) and not all(map(_hashes_plainly, cls.__iter__(value))):
                raise _LeftOpaque(f"a {cls.__name__} whose keys have a `__hash__` written in Python")
            header = {collections.deque: "maxlen", array.array: "typecode", collections.defaultdict: "default_factory"}
            items = map(self._terms, dict.items(value)) if issubclass(cls, dict) else self._terms(cls.__iter__(value))
            return cls.__name__, [
                *self._terms([vars(cls)[header[cls]].__get__(value)] if cls in header else []),
                *items,
            ]
        if cls in (str, bytes, bytearray, int):
            size = int.bit_length(value) // 4 if cls is int else cls.__len__(value)
            self._afford(size // _CHARACTERS_PER_VALUE, f"a large {cls.__name__}")
            self._budget -= size // _CHARACTERS_PER_VALUE
            return cls.__name__, [
                hex(value) if cls is int else text(str.__str__(value) if cls is str else cls.hex(value))
            ]
        if cls is _random.Random:
            return "Random", self._terms(cls.getstate(value))
        if cls is float:
            return "float", [float.__repr__(value)]
        if cls is complex and type(value) is cls:
            return "complex", self._terms([value.real, value.imag])
        if cls in (range, slice):
            return cls.__name__, self._terms([value.start, value.stop, value.step])
        return ("object", []) if cls is object else None

    def _program(self, cls: type, value: Any) -> Parts | None:
        if cls is types.FunctionType:
            return self._function(value)
        if cls is types.CodeType:
            return self._code(value)
        if cls is types.ModuleType:
            return "module", [self.namespace(vars(value))]
        if cls is types.CellType:
            return "cell", self._terms(gc.get_referents(value))
        if cls is types.MethodType:
            return "method", self._terms([value.__func__, value.__self__])
        if cls in (staticmethod, classmethod):
            return cls.__name__, [self.term(value.__func__)]
        if cls is property:
            return "property", self._terms([value.fget, value.fset])
        if cls is types.BuiltinFunctionType:
            unbound = _lookup(type(value.__self__), value.__name__)
            if id(unbound) not in library.NAMES:
                raise _LeftOpaque(f"the built-in function `{value.__name__}`")
            return "bound", self._terms([unbound, value.__self__])
        return None

    def _function(self, function: Any) -> Parts:
        parts = [self.term(function.__code__)]
        if id(function.__code__) in self._codes:
            parts += [self.namespace(function.__globals__), self.namespace(function.__builtins__)]
            parts += self._terms([function.__defaults__, function.__kwdefaults__])
            parts.append(self._terms(function.__closure__ or ()))
        return "function", parts

    def _code(self, code: types.CodeType) -> Parts:
        """All but the bytecode."""
        numbers = [code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags, code.co_stacksize]
        variables = [self._terms(names) for names in (code.co_varnames, code.co_cellvars, code.co_freevars)]
        place = [text(code.co_qualname), text(code.co_filename), *self._terms([code.co_firstlineno])]
        parts = [*place, self._terms([*numbers, len(code.co_code) // 2]), *variables]
        if id(code) in self._codes:
            parts += [self._terms(code.co_consts), [text(name) for name in code.co_names]]
        return "code", parts

    def _iterator(self, cls: type, value: Any) -> Parts | None:
        if cls is type(iter(range(0))):
            return "iterator", self._terms([value.__reduce__()[1][0], 0])
        if cls in _SEQUENCE_ITERATORS or cls is type(reversed([])):
            _, (source,), *position = value.__reduce__()
            if cls in _SEQUENCE_ITERATORS:
                return "iterator", self._terms([source, position[0] if position else 0])
            return "reversed", self._terms([source, position[0] if position else -1])
        if cls is _INDEXING_ITERATOR and any(map(arrays.is_array, gc.get_referents(value))):
            _, (source,), index = value.__reduce__()
            return "iterator", self._terms([source, index])
        if cls is types.GeneratorType and (frame := _jit.load().generator_frame(value)):
            function, offset, has_started, local, stack = frame
            return "generator", [*self._terms([function, offset, has_started]), self.slots(local), self.slots(stack)]
        if cls in (enumerate, zip):
            return cls.__name__, self._terms(value.__reduce__()[1])
        if cls in _VIEWS or cls in _DICT_ITERATORS:
            source = next((held for held in gc.get_referents(value) if issubclass(type(held), dict)), {})
            if cls in _VIEWS:
                return "view", [self.term(source), _VIEWS[cls]]
            done = dict.__len__(source) - operator.length_hint(value)
            return "dict_iterator", [self.term(source), _DICT_ITERATORS[cls], str(done)]
        return None

    def _class(self, cls: type) -> Parts:
        name, entries = _of_class(cls, "__name__"), _of_class(cls, "__dict__")
        if not _is_python_class(cls) or id(builtin_base(cls)) not in library.NAMES:
            raise _LeftOpaque(f"the class `{name}`")
        slots = [key for key, entry in entries.items() if type(entry) is types.MemberDescriptorType]
        methods = (types.FunctionType, staticmethod, classmethod)
        special = [key for key, entry in entries.items() if type(entry) in methods and key.startswith("__")]
        copied = [key for key in dict.fromkeys([*special, *self._wanted]) if key not in (*slots, *_NEVER_COPIED)]
        copied = [key for key in copied if key in special or not key.startswith("__") or not key.endswith("__")]
        has_dict = _of_class(cls, "__dictoffset__") != 0
        inherited = (_of_class(base, "__dict__").get("__static_attributes__", ()) for base in _of_class(cls, "__mro__"))
        attributes = list({key: None for keys in inherited for key in keys if key in self._wanted})
        shape = [self._terms(_of_class(cls, "__bases__")), self._terms(slots), self._terms(attributes)]
        return "class", [text(name), *shape, self.term(has_dict), *self._entries(entries, copied)]

    def _instance(self, value: object) -> Parts:
        cls = type(value)
        base, name = builtin_base(cls), _of_class(cls, "__name__")
        self._afford(1, f"a `{name}` object")
        content = self._data(base, value)
        if content is None:
            raise _LeftOpaque(f"a `{name}` object")
        attributes = self.attributes(value)
        return "instance", [self.term(cls), [content[0], *content[1]], *self._entries(attributes, attributes)]

    def attributes(self, value: object) -> dict[str, object]:
        """They are read one by one, because asking for `__dict__` changes how an instance is stored."""
        cls, attributes = type(value), {}
        for key in self._readable(cls):
            try:
                found = object.__getattribute__(value, key)
            except AttributeError:
                continue
            # This cannot tell an instance's own copy of a class's value from the class's, nor can the program.
            if found is not _lookup(cls, key) or found is None:
                attributes[key] = found
        return attributes

    def _readable(self, cls: type) -> list[str]:
        """The wanted names whose lookup on an instance runs no descriptor but that of a slot."""
        if id(cls) not in self._attribute_names:
            kinds = {key: type(_lookup(cls, key)) for key in self._wanted if not key.endswith("__")}
            self._attribute_names[id(cls)] = [
                key for key, kind in kinds.items() if kind is types.MemberDescriptorType or not _lookup(kind, "__get__")
            ]
        return self._attribute_names[id(cls)]
