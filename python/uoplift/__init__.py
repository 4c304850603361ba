"""A tracing JIT for stock CPython 3.13 to 3.15.

Run a program with `python -m uoplift program.py`, set `UOPLIFT=1`, or switch it on from inside:

    import uoplift

    uoplift.enable()
    ...
    print(uoplift.stats()["regions_compiled"])

Importing the package changes nothing, and does not load the compiler.
"""

# The modules that `UOPLIFT=1` runs import as little as they can, not even `__future__`, and so quote annotations.
TYPE_CHECKING = False  # Importing `typing` would take longer than the rest of start-up.
if TYPE_CHECKING:
    from collections.abc import Collection
    from os import PathLike
    from typing import Any, TypeVar, overload

    from uoplift._interpreted import Block

    _Target = TypeVar("_Target")

__all__ = ["compile_now", "disable", "enable", "interpreted", "is_enabled", "stats"]


def enable(**options: "bool | int | str | PathLike[str] | Collection[str]") -> bool:
    """Start compiling hot code in this process, including loops that are already running.

    Each option takes its value from its keyword, else from its `UOPLIFT_<NAME>` variable, else from its default.
    `python -m uoplift --help` lists them. Calling this again while enabled applies the options anew.

    Returns whether the JIT is on. If it cannot attach to this interpreter, it says why in one line on stderr and
    returns False, and the program carries on in the interpreter. Under `UOPLIFT=0` it does nothing, silently.

    Raises ValueError for an unknown option or a wrong value, naming it.
    """
    from uoplift import _jit, _options, _switch

    given = {name: _options.as_text(name, value) for name, value in options.items()}
    _switch.let_children_on()
    return _jit.attach(given) or is_enabled()


def disable() -> None:
    """Stop compiling and give all code back to the interpreter. New child processes stay off too, until `enable()`."""
    from uoplift import _jit, _switch

    _switch.keep_children_off()
    if native := _jit.loaded():
        native.disable()


def is_enabled() -> bool:
    """Whether the JIT is attached to this interpreter."""
    from uoplift import _jit

    native = _jit.loaded()
    return native is not None and bool(native.is_enabled())


if TYPE_CHECKING:

    @overload
    def interpreted() -> Block: ...
    @overload
    def interpreted(target: _Target, /) -> _Target: ...


def interpreted(target: object = ..., /) -> object:
    """Keep code interpreted.

    As a decorator, `@uoplift.interpreted` keeps a function, or each method of a class, from being compiled or inlined.
    That includes the functions that are defined inside it, but not those that it calls. It returns its argument.

    As a context manager, `with uoplift.interpreted():` keeps everything interpreted until the block ends, in every
    thread. Code that has been compiled is used again afterwards.
    """
    from uoplift import _interpreted

    return _interpreted.Block() if target is ... else _interpreted.mark(target)


def compile_now() -> int:
    """Compile the code that is warm, wait until that is done, and return the number of new regions.

    Call it after warming a program up and before it forks, so that its children share the result. Code is warm once the
    JIT has found and recorded it, which takes some thousands of calls or rounds. Other threads wait too.
    """
    from uoplift import _jit

    native = _jit.loaded()
    return int(native.compile_now()) if native else 0


def stats() -> "dict[str, Any]":
    """A snapshot of what the JIT has done in this process; `--stats-json` writes the same for a whole run.

    It has at least these keys, also while the JIT is off:

    - `regions_compiled`: how many regions became machine code.
    - `guards_recorded`, `guards_kept`: guards before and after optimization.
    - `exits`: returns from compiled code to the interpreter, counted by reason.
    - `abandoned`: traces that were given up, counted by reason.
    - `discarded`, `left_interpreted`: regions thrown away and hot code not compiled, counted by reason.
    - `compile_seconds`, `memory_bytes`: what compiling has cost.
    - `collections_postponed`: how often a full collection of cyclic garbage was put off.
    - `collections_searched`: in how many full collections the JIT searched for the garbage.
    - `faults`: internal errors, counted by stage.
    - `regions`: a list of mappings, each with a region's `file`, `line`, `module`, `function` and `runs`.

    Other keys, and the names of reasons and stages, are diagnostics that may change in any release.
    """
    import json

    from uoplift import _jit

    snapshot: dict[str, Any] = json.loads(_jit.stats_json())
    return snapshot


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext uoplift` calls. It switches the JIT on, and adds the cell magic `%%explain`."""
    from uoplift._inspect import notebook

    notebook.register(shell)
    enable()


def unload_ipython_extension(shell: object) -> None:
    """What `%unload_ext uoplift` calls."""
    disable()
