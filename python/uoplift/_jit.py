"""The native module's life in this process: loading it, attaching it, and what must happen at exit."""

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
    ' "collections_searched": 0, "single_pass_regions": 0, "native_instructions": 0, "native_resumptions": 0}'
)

# The start-up hook may have attached already.
_native: "ModuleType | None" = sys.modules.get("uoplift._native")
_handlers_registered = _native is not None and bool(_native.is_enabled())
_said: set[str] = set()
_follows_forks = False

# The blocks of `uoplift.interpreted()` that are running.
open_blocks: list[object] = []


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


def loaded() -> "ModuleType | None":
    """The native module, if something has needed it yet."""
    return _native


def load() -> "ModuleType":
    """The native module. Raises ImportError with a reason that is fit to show."""
    global _native
    if _native is None:
        # Some free-threaded releases crash on a library built for the GIL, instead of refusing it.
        if "t" in getattr(sys, "abiflags", ""):
            raise ImportError("free-threaded builds are not supported")
        try:
            import uoplift._native as native
        except ModuleNotFoundError:
            python = f"{sys.implementation.name} {sys.version.split()[0]} on {sys.platform}"
            raise ImportError(f"this installation has no JIT for {python}") from None
        except ImportError as error:
            raise ImportError(f"cannot load the native module: {error}") from None
        _native = native
    return _native


def option_table() -> list[tuple[str, str, str]]:
    """The name, default and help of each option that can be known here."""
    own = [
        (_options.STATS_JSON, "", "keep the statistics of all the program's processes in this file"),
        (_options.QUIET, "false", "say nothing if the JIT cannot run on this Python"),
    ]
    try:
        return [*own, *load().options()]
    except ImportError:
        return own


def attach(given: dict[str, str]) -> bool:
    """Attach with `given` laid over the options in the environment, or say why not. The kill switch needs no words."""
    is_switched_off = _options.is_switched_off()
    # The kill switch must work even if the library is what is broken.
    known = [_options.STATS_JSON] if is_switched_off else [name for name, _, _ in option_table()]
    inherited, strays = _options.from_environment(known)
    options = inherited | given
    stats_path = options.pop(_options.STATS_JSON, "")
    is_quiet = _options.as_boolean(_options.QUIET, options.pop(_options.QUIET, ""))
    if keeps_stats := stats_path or os.environ.get(_options.STATS_RUN):
        from uoplift import _stats_file

        stats_path = stats_path and _stats_file.resolve(stats_path)
    attached = not is_switched_off and _enable(options, strays, is_quiet)
    if keeps_stats:
        _stats_file.keep(stats_path, attached)
    if attached and (request := os.environ.get(_options.OBSERVE)):
        from uoplift._inspect import observer

        observer.start(request)
    return attached


def _enable(options: dict[str, str], strays: list[str], is_quiet: bool) -> bool:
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
        apply_blocks()
    elif not is_quiet:
        say(f"running without the JIT: {reason}")
    return reason is None


def apply_blocks() -> None:
    if _handlers_registered:
        load().hold_back(open_blocks)


def stats_json() -> str:
    return str(_native.stats_json()) if _native else _NO_STATS


def follow_forks() -> None:
    """Have a forked child keep statistics and notes of its own."""
    global _follows_forks
    if not _follows_forks:
        _follows_forks = True
        os.register_at_fork(after_in_child=load().forked)


def _register_handlers(native: "ModuleType") -> None:
    global _handlers_registered
    if not _handlers_registered:
        _handlers_registered = True
        atexit.register(native.shutdown)
