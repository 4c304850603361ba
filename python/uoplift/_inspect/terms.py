"""The terms in which a trace file states objects, in the JSON form that the native module reads and writes."""

from typing import Any, TypedDict

# A string is an atom: a number, a word, or an object's `@name`. `{"text": ...}` is a string. Lists nest.
Term = Any

# A slot of a frame: `()` if empty, `(value,)`, or a bare int for a loop's tagged position.
Slot = tuple[()] | tuple[object] | int

# A frame to start from: its function, locals, stack and namespace.
Entry = tuple[object, list[Slot], list[Slot], Slot]

NULL = "null"
INDEX = "index"
WORDS: dict[str, object] = {repr(value): value for value in (None, True, False, Ellipsis, NotImplemented)}


class Description(TypedDict):
    name: str
    sort: str
    parts: list[Term]


class State(TypedDict):
    entry: list[Term]
    objects: list[Description]


def text(value: str) -> Term:
    return {"text": value.encode(errors="replace").decode()}


def show(term: Term, limit: int = 80) -> str:
    """A term as a file spells it, cut short."""
    if isinstance(term, list):
        shown = "[" + ", ".join(show(item) for item in term[:limit]) + "]"
    else:
        shown = term if isinstance(term, str) else repr(term["text"])
    return shown if len(shown) <= limit else shown[:limit] + "..."
