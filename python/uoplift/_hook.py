"""The `UOPLIFT` switch. uoplift.pth imports this module at start-up unless the switch is off, and importing it acts."""

import _thread
import atexit
import os
import sys


def _attach_with_defaults() -> bool:
    """The usual start. It leaves out the modules for options and messages, which would take a fifth of its time."""
    if "t" in getattr(sys, "abiflags", "") or any(name.startswith("UOPLIFT_") for name in os.environ):
        return False
    try:
        import uoplift._native as native
    except ImportError:
        return False
    if native.enable({}) is not None:
        return False
    atexit.register(native.shutdown)
    return True


def _start() -> None:
    # Each subinterpreter goes through start-up again, and would repeat that it cannot be attached to.
    if not getattr(_thread, "_is_main_interpreter", lambda: True)():
        return
    # The launcher attaches by itself, once it has read its flags.
    if sys.argv[:1] == ["-m"] and any("uoplift" in word for word in sys.orig_argv[1:]):
        from uoplift import _command_line

        if _command_line.interpreter_flags() is not None:
            return
    value = os.environ.get("UOPLIFT", "")
    is_on = value.strip().lower() in ("1", "on", "true", "yes")
    if is_on and _attach_with_defaults():
        return
    from uoplift import _jit

    if not is_on:
        _jit.say(f"ignoring UOPLIFT={value!r}: use 1, on, true, yes, or 0, off, false, no")
        return
    try:
        _jit.attach({})
    except ValueError as error:
        _jit.say(f"running without the JIT: {error}")


_start()
