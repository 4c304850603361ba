"""The native module's life in this process: loading it, attaching it, and what must happen at exit."""

from __future__ import annotations

import atexit
import os
import sys

from uoplift import _options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# What the native module would say, for an interpreter that cannot load it.
_NO_STATS = (
    '{"regions_compiled": 0, "guards_recorded": 0, "guards_kept": 0, "samples": 0, "steps_recorded": 0,'
    ' "memory_bytes": 0, "record_seconds": 0.0, "compile_seconds": 0.0, "exits": {}, "abandoned": {}, "discarded": {},'
    ' "left_interpreted": {}, "faults": {}, "uops": {}, "rules": {}, "regions": [], "collections_postponed": 0,'
    ' "single_pass_regions": 0, "native_instructions": 0}'
)

_native: ModuleType | None = None
_said: set[str] = set()
_handlers_registered = False
_stats_path: str | None = None


def say(message: str) -> None:
    """Print one line on stderr, once for each process."""
    if message not in _said and sys.stderr is not None:
        _said.add(message)
        shown = (each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(message.splitlines()))
        line = f"uoplift: {''.join(shown)}\n"
        try:
            # A line that was stuck in the buffer of the real stream would change the exit status.
            if sys.stderr is sys.__stderr__:
                os.write(2, line.encode())
            else:
                print(line, end="", file=sys.stderr, flush=True)
        except OSError:
            pass  # Nobody is reading, which is no reason to fail the program.


def loaded() -> ModuleType | None:
    """The native module, if something has needed it yet."""
    return _native


def load() -> ModuleType:
    """The native module. Raises ImportError with a reason that is fit to show."""
    global _native
    if _native is None:
        # Some free-threaded releases crash on a library built for the GIL, instead of refusing it.
        if "t" in getattr(sys, "abiflags", ""):
            raise ImportError("free-threaded builds are not supported")
        try:
            import uoplift._native as native
        except ImportError as error:
            raise ImportError(f"cannot load the native module: {error}") from None
        _native = native
    return _native


def option_table() -> list[tuple[str, str, str]]:
    """The name, default and help of each option that can be known here."""
    own = (_options.STATS_JSON, "", "write the statistics to this file at exit")
    try:
        return [own, *load().options()]
    except ImportError:
        return [own]


def attach(given: dict[str, str]) -> bool:
    """Attach with `given` laid over the options in the environment, or say why not."""
    inherited, strays = _options.from_environment([name for name, _, _ in option_table()])
    options = inherited | given
    stats_path = _resolve_stats_path(options.pop(_options.STATS_JSON, ""))
    _options.require_unicode(options)
    try:
        native = load()
    except ImportError as error:
        reason = str(error)
    else:
        for stray in strays:
            say(f"ignoring {stray}, which names no option")
        reason = native.enable(options)
    if reason is None:
        _register_handlers(native)
    else:
        say(f"running without the JIT: {reason}")
    if stats_path:
        _write_stats_at_exit(stats_path)
    return reason is None


def stats_json() -> str:
    try:
        return str(load().stats_json())
    except ImportError:
        return _NO_STATS


def write_stats_now() -> None:
    """Write the statistics file, if one was asked for, where no exit handler of the native module will."""
    if _stats_path:
        try:
            with open(_stats_path, "w", encoding="utf-8") as file:
                print(stats_json(), file=file)
        except OSError as error:
            say(f"cannot write {_stats_path}: {error.strerror}")


def _resolve_stats_path(path: str) -> str:
    """`path` made independent of the working directory. A mistake shows now, not after a long run."""
    if not path:
        return ""
    # Such a path means that the file's name was left out, and a script must not be overwritten for that.
    if path.startswith("-") or path.endswith((".py", ".pyc", ".pyw", ".pyz")):
        raise ValueError(f"option {_options.STATS_JSON} needs the name of a JSON file, not {path!r}")
    try:
        resolved = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    except OSError as error:
        raise ValueError(f"option {_options.STATS_JSON}: cannot resolve {path!r}: {error.strerror}") from None
    if os.path.isdir(resolved) or not os.path.isdir(os.path.dirname(resolved)):
        raise ValueError(f"option {_options.STATS_JSON}: {path!r} is not a file in an existing directory")
    return resolved


def _register_handlers(native: ModuleType) -> None:
    global _handlers_registered
    if not _handlers_registered:
        _handlers_registered = True
        atexit.register(native.shutdown)


def _write_stats_at_exit(path: str) -> None:
    global _stats_path
    _stats_path = path
    # Child processes would overwrite the file.
    os.environ.pop(_options.variable(_options.STATS_JSON), None)
    if _native is None:
        write_stats_now()  # These figures can no longer change.
    else:
        atexit.unregister(_native.write_stats)
        atexit.register(_native.write_stats, path, os.getpid())
