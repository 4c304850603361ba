"""Builds the objects that a trace file describes. Its functions are inert: they note the call and return None."""

from __future__ import annotations

import array
import collections
import contextlib
import functools
import inspect
import itertools
import math
import opcode
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

from uoplift import _jit
from uoplift._inspect import arrays, library
from uoplift._inspect.capture import Capture, builtin_base
from uoplift._inspect.terms import INDEX, NULL, WORDS, Entry, Slot, State, Term

_KEPT_FLAGS = inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS | inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_KEPT_FLAGS |= inspect.CO_GENERATOR
_LONGEST_CODE = 1 << 22
_DEEPEST_STACK = 1 << 16
# Replay wants room for a step's uops beyond what the instruction needs.
_SPARE_STACK = 16
# CPython sizes the first instances of a class generously, and settles after about this many.
_SETTLING_INSTANCES = 32
# These cannot be wound back, so each run gets new ones.
_CONSUMED = ("iterator", "reversed", "dict_iterator", "enumerate", "zip", "generator")
_CONTAINERS: dict[str, Any] = {cls.__name__: cls for cls in library.DATA_CLASSES}


class Missing(BaseException):
    """The run needs something that the file does not hold. The argument says what."""


class Opaque:
    """Stands for an object that was not captured. Whatever is done with it raises `Missing`."""

    __slots__ = ("what",)

    def __init__(self, what: str) -> None:
        object.__setattr__(self, "what", what)

    def _refuse(self, *_args: object, **_keywords: object) -> NoReturn:
        raise Missing(describe_opaque(self))


def describe_opaque(value: Opaque) -> str:
    return str(object.__getattribute__(value, "what"))


_OPERATORS = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
_PROTOCOLS = """getattribute setattr delattr call getitem setitem delitem contains len iter next bool index float repr
    format neg pos abs invert eq ne lt le gt ge""".split()
for _name in (*_PROTOCOLS, *_OPERATORS, *(f"r{operator}" for operator in _OPERATORS)):
    setattr(Opaque, f"__{_name}__", Opaque._refuse)


def _template() -> None:
    pass


def _inert_bytecode(length: int, note: int, is_generator: bool) -> bytes:
    """`length` no-ops, so that a frame may start anywhere, and then `return consts[note]()`."""
    program = [("RETURN_GENERATOR", 0), ("POP_TOP", 0)] if is_generator else []
    program += [*[("NOP", 0)] * length, ("RESUME", 0)]
    program += [("EXTENDED_ARG", note >> shift & 255) for shift in (24, 16, 8)]
    program += [("LOAD_CONST", note & 255), ("PUSH_NULL", 0), ("CALL", 0), ("RETURN_VALUE", 0)]
    caches: dict[str, int] = vars(opcode)["_inline_cache_entries"]
    return b"".join(bytes([opcode.opmap[name], oparg]) + bytes(2 * caches.get(name, 0)) for name, oparg in program)


def _restore_dict(target: dict[Any, Any], wanted: dict[Any, Any]) -> None:
    """Touches only what differs, since compiled code may rely on the rest."""
    for key in [key for key in dict.keys(target) if key not in wanted]:
        dict.__delitem__(target, key)
    if list(dict.keys(target)) != list(wanted)[: dict.__len__(target)]:
        dict.clear(target)
    for key, value in wanted.items():
        if dict.get(target, key, Missing) is not value:
            dict.__setitem__(target, key, value)


class Heap:
    """The objects of a file. They keep their addresses from run to run, because compiled code holds those."""

    def __init__(self, state: State) -> None:
        self._entry = state["entry"]
        self._descriptions = {found["name"]: found for found in state["objects"]}
        self._modules: dict[int, types.ModuleType] = {}
        self._filled: set[str] = set()
        self._atoms: dict[str, object] = {}
        self.objects: dict[str, Any] = {}
        self.codes: list[types.CodeType] = []
        # The functions that were called, as opposed to inlined, since the last reset.
        self.calls: list[str] = []
        # All classes exist before any has its entries, so that making one calls nothing.
        for sort in ("code", "class"):
            for name, found in self._descriptions.items():
                if found["sort"] == sort:
                    self._object(name)
        self._settle_classes()
        self._reader = Capture(self.codes)
        for name, found in self._descriptions.items():
            if found["sort"] == "class":
                for key, value in self._pairs(found["parts"][5:]).items():
                    if key != "__del__":
                        setattr(self.objects[name], key, value)

    def lasting(self) -> dict[str, object]:
        """The objects that are the same in every run."""
        return {
            name: value for name, value in self.objects.items() if self._descriptions[name]["sort"] not in _CONSUMED
        }

    def namespaces(self) -> list[dict[str, object]]:
        return [vars(module) for module in self._modules.values()]

    def reset(self) -> Entry:
        """Puts every object into its state at entry, and returns the frame's function, locals, stack and namespace."""
        self._filled.clear()
        for name, found in self._descriptions.items():
            if found["sort"] in _CONSUMED:
                self.objects.pop(name, None)
        for name in self._descriptions:
            self._ready(name)
        self.calls.clear()
        function, local, stack, *namespace = self._entry
        slots = [[self._slot(term) for term in terms] for terms in (local, stack, namespace or [NULL])]
        return self._value(function), slots[0], slots[1], slots[2][0]

    def _slot(self, term: Term) -> Slot:
        if isinstance(term, list) and term[0] == INDEX:
            return int(term[1])
        return () if term == NULL else (self._value(term),)

    def _value(self, term: Term) -> Any:
        if isinstance(term, dict):
            return sys.intern(term["text"])
        if term.startswith("@"):
            return self._object(term)
        if term == "nan":
            return math.nan  # Its hash is its address.
        if term in WORDS:
            return WORDS[term]
        return int(term, 0) if term.lstrip("-").isdigit() or "0x" in term else float(term)

    def _values(self, terms: list[Term]) -> list[Any]:
        return [self._value(term) for term in terms]

    def _pairs(self, terms: list[Term], value: Callable[[Term], Any] | None = None) -> dict[Any, Any]:
        return {self._value(key): (value or self._value)(term) for key, term in terms}

    def _shared(self, term: Term) -> Any:
        """As `_value`, but a number is the same object in every run, as a constant global has to be."""
        if isinstance(term, str) and not term.startswith("@"):
            return self._atoms.setdefault(term, self._value(term))
        return self._value(term)

    def _object(self, name: str) -> Any:
        if name not in self.objects:
            found = self._descriptions[name]
            self.objects[name] = self._make(found["sort"], found["parts"])
        return self.objects[name]

    def _ready(self, term: Term) -> Any:
        """The value, with its contents as at entry."""
        value = self._value(term)
        if isinstance(term, str) and term in self._descriptions and term not in self._filled:
            self._filled.add(term)
            found = self._descriptions[term]
            self._fill(value, found["sort"], found["parts"])
        return value

    def _make(self, sort: str, parts: list[Term]) -> Any:
        """An immutable object, or the empty shell of a mutable one."""
        if sort in _CONTAINERS:
            return self._data(_CONTAINERS[sort], sort, parts)
        if sort in _CONSUMED:
            return self._iterator(sort, parts)
        if sort in arrays.SORTS:
            values = [self._ready(part) for part in parts]
            made = next((part for part in values if type(part) is Opaque), None)
            made = arrays.make(sort, values) if made is None else made
            return Opaque("NumPy, or a part of it that is not installed") if made is None else made
        wrappers: dict[str, Any] = {cls.__name__: cls for cls in (range, slice, staticmethod, classmethod, property)}
        wrappers |= {"method": types.MethodType, "opaque": Opaque}
        if sort in wrappers:
            values = self._values(parts)
            # A wrapper looks into the function that it is given.
            return values[0] if type(values[0]) is Opaque else wrappers[sort](*values)
        match sort:
            case "library":
                name = self._value(parts[0])
                return library.OBJECTS[name] if name in library.OBJECTS else Opaque(f"`{name}`")
            case "bound":
                method, owner = self._values(parts)
                return method if Opaque in (type(method), type(owner)) else method.__get__(owner)
            case "namespace":
                module = types.ModuleType("recorded")
                self._modules[id(vars(module))] = module
                return vars(module)
            case "module":
                return self._modules[id(self._value(parts[0]))]
            case "cell":
                return types.CellType()
            case "view":
                return self._view(self._value(parts[0]), parts[1])
            case "code":
                return self._code(parts)
            case "function":
                return self._function(parts)
            case "class":
                return self._class(parts)
            case "instance":
                return self._data(self._value(parts[0]), parts[1][0], parts[1][1:])
        raise ValueError(f"`{sort}` is no sort of object")

    def _data(self, cls: Any, sort: str, parts: list[Term]) -> Any:
        base = _CONTAINERS[sort]
        if sort in ("tuple", "frozenset"):
            return base.__new__(cls, self._values(parts))
        if sort == "bytes":
            return base.__new__(cls, bytes.fromhex(self._value(parts[0])))
        if sort in ("int", "float", "complex", "str", "array"):
            return base.__new__(cls, *self._values(parts[:1] if sort == "array" else parts))
        return base.__new__(cls)

    def _view(self, source: Any, kind: str) -> Any:
        methods: dict[str, Any] = {"keys": dict.keys, "values": dict.values, "items": dict.items}
        return source if type(source) is Opaque else methods[kind](source)

    def _iterator(self, sort: str, parts: list[Term]) -> Any:
        if sort == "generator":
            local, stack = ([self._slot(term) for term in terms] for terms in parts[3:5])
            return _jit.load().new_generator(self._value(parts[0]), int(parts[1]), self._value(parts[2]), local, stack)
        sources = [self._ready(part) for part in (parts if sort == "zip" else parts[:1])]
        if opaque := [source for source in sources if type(source) is Opaque]:
            return opaque[0]
        if sort == "zip":
            return zip(*sources, strict=False)
        if sort == "enumerate":
            return enumerate(sources[0], int(parts[1]))
        if sort == "dict_iterator":
            iterator = iter(self._view(sources[0], parts[1]))
            collections.deque(itertools.islice(iterator, max(int(parts[2]), 0)), maxlen=0)
            return iterator
        base = builtin_base(type(sources[0]))
        iterator = (base.__iter__ if sort == "iterator" else base.__reversed__)(sources[0])
        iterator.__setstate__(int(parts[1]))
        return iterator

    def _code(self, parts: list[Term]) -> types.CodeType:
        name, file, first_line = self._values(parts[:3])
        numbers, variables, cells, free, *tables = (tuple(self._values(part)) for part in parts[3:])
        arguments, positional_only, keyword_only, flags, stack_size, length = numbers
        if length > _LONGEST_CODE or stack_size > _DEEPEST_STACK:
            raise ValueError(f"the code of `{name}` is too large")
        constants, names = tables or ((), ())
        code = _template.__code__.replace(
            co_code=_inert_bytecode(length, len(constants), bool(flags & inspect.CO_GENERATOR)),
            co_name=name.rpartition(".")[2],
            co_qualname=name,
            co_filename=file,
            co_firstlineno=first_line,
            co_argcount=arguments,
            co_posonlyargcount=positional_only,
            co_kwonlyargcount=keyword_only,
            co_flags=flags & _KEPT_FLAGS,
            co_stacksize=stack_size + _SPARE_STACK,
            co_nlocals=len(variables),
            co_varnames=variables,
            co_cellvars=cells,
            co_freevars=free,
            co_consts=(*constants, functools.partial(self.calls.append, name)),
            co_names=names,
        )
        self.codes.append(code)
        return code

    def _function(self, parts: list[Term]) -> types.FunctionType:
        code = self._value(parts[0])
        if len(parts) == 1:
            closure = tuple(types.CellType() for _ in code.co_freevars)
            return types.FunctionType(code, {"__builtins__": {}}, closure=closure)
        namespace, builtins = self._values(parts[1:3])
        # A function takes its builtins from its globals when it is made.
        namespace["__builtins__"] = builtins
        return types.FunctionType(code, namespace, closure=tuple(self._values(parts[5])))

    def _class(self, parts: list[Term]) -> type:
        name, has_dict = self._value(parts[0]), self._value(parts[4])
        bases, slots, attributes = (tuple(self._values(part)) for part in parts[1:4])
        entries: dict[str, object] = {"__static_attributes__": attributes}
        if slots or not has_dict:
            adds_dict = has_dict and not any(base.__dictoffset__ for base in bases)
            entries["__slots__"] = (*slots, "__dict__") if adds_dict else slots
        return type(name, bases, entries)

    def _settle_classes(self) -> None:
        """Gives each class's shared keys the attributes that its instances have, as use would have."""
        attributes = self._attributes_by_class()
        for name, cls in self.objects.items():
            if self._descriptions[name]["sort"] == "class" and builtin_base(cls) is object:
                for _ in range(_SETTLING_INSTANCES):
                    sample = cls()
                    for key in attributes[name]:
                        setattr(sample, key, None)

    def _attributes_by_class(self) -> dict[str, dict[str, None]]:
        stored: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for found in self._descriptions.values():
            if found["sort"] == "instance":
                stored[found["parts"][0]].update(dict.fromkeys(self._value(key) for key, _ in found["parts"][2:]))
        return stored

    def _fill(self, value: Any, sort: str, parts: list[Term]) -> None:
        match sort:
            case "list":
                list.__init__(value, self._values(parts))
            case "set":
                # A set remembers where it last popped, even when cleared.
                set.__init__(value, [0])
                set.pop(value)
                set.__init__(value, self._values(parts))
            case "Random":
                _CONTAINERS[sort].setstate(value, tuple(self._values(parts)))
            case "bytearray":
                # This keeps the memory in place, for the views of it.
                bytearray.__setitem__(value, slice(None), bytes.fromhex(self._value(parts[0])))
            case "deque":
                collections.deque.__init__(value, self._values(parts[1:]), self._value(parts[0]))
            case "array":
                array.array.__setitem__(value, slice(None), array.array(value.typecode, self._values(parts[1:])))
            case "dict":
                _restore_dict(value, self._pairs(parts))
            case "defaultdict":
                collections.defaultdict.__init__(value, self._value(parts[0]))
                _restore_dict(value, self._pairs(parts[1:]))
            case "namespace":
                kept = {key: value[key] for key in ("__name__", "__builtins__") if key in value}
                wanted = kept | self._pairs(parts, self._shared)
                _restore_dict(value, {key: wanted[key] for key in value if key in wanted} | wanted)
            case "cell":
                value.cell_contents = self._value(parts[0]) if parts else None
                if not parts:
                    del value.cell_contents
            case "function" if len(parts) > 1:
                value.__defaults__, value.__kwdefaults__ = self._values(parts[3:5])
            case "instance":
                self._fill(value, parts[1][0], parts[1][1:])
                self._fill_attributes(value, self._pairs(parts[2:]))

    def _fill_attributes(self, value: object, wanted: dict[str, object]) -> None:
        for key in self._reader.attributes(value).keys() - wanted.keys():
            with contextlib.suppress(AttributeError):
                object.__delattr__(value, key)
        for key, held in wanted.items():
            if not key.endswith("__"):
                object.__setattr__(value, key, held)
