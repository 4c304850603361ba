"""A tracing JIT for stock CPython 3.15.

Run a program with `python -m uoplift program.py`, set `UOPLIFT=1`, or switch it on from inside:

    import uoplift

    uoplift.enable()
    ...
    print(uoplift.stats()["regions_compiled"])

Importing the package changes nothing, and does not load the compiler.
"""

from __future__ import annotations

from uoplift import _jit, _options

TYPE_CHECKING = False  # Importing `typing` would take longer than the rest of start-up.
if TYPE_CHECKING:
    from os import PathLike
    from typing import Any

__all__ = ["disable", "enable", "is_enabled", "stats"]


def enable(**options: bool | int | str | PathLike[str]) -> bool:
    """Start compiling hot code in this process, including loops that are already running.

    Each option takes its value from its keyword, else from its `UOPLIFT_<NAME>` variable, else from its default.
    `python -m uoplift --help` lists them. Calling this again while enabled applies the options anew.

    Returns whether the JIT is on. If it cannot attach to this interpreter, it says why in one line on stderr and
    returns False, and the program carries on in the interpreter.

    Raises ValueError for an unknown option or a wrong value, naming it.
    """
    return _jit.attach({name: _options.as_text(name, value) for name, value in options.items()})


def disable() -> None:
    """Stop compiling and give all code back to the interpreter. Does nothing if the JIT is off."""
    if native := _jit.loaded():
        native.disable()


def is_enabled() -> bool:
    """Whether the JIT is attached to this interpreter."""
    native = _jit.loaded()
    return native is not None and bool(native.is_enabled())


def stats() -> dict[str, Any]:
    """A snapshot of what the JIT has done in this process; `--stats-json` writes the same mapping.

    It has at least these keys, also while the JIT is off:

    - `regions_compiled`: how many regions became machine code.
    - `guards_recorded`, `guards_kept`: guards before and after optimization.
    - `exits`: returns from compiled code to the interpreter, counted by reason.
    - `abandoned`: traces that were given up, counted by reason.
    - `discarded`, `left_interpreted`: regions thrown away and hot code not compiled, counted by reason.
    - `compile_seconds`, `memory_bytes`: what compiling has cost.
    - `collections_postponed`: how often a full collection of cyclic garbage was put off.
    - `faults`: internal errors, counted by stage.
    - `regions`: a list of mappings, each with a region's `file`, `line`, `function` and `runs`.

    Other keys, and the names of reasons and stages, are diagnostics that may change in any release.
    """
    import json

    snapshot: dict[str, Any] = json.loads(_jit.stats_json())
    return snapshot
