"""The `UOPLIFT` switch. uoplift.pth imports this module at start-up unless the switch is off, and importing it acts."""

import _thread
import os
import sys

from uoplift import _jit, _options


def _start() -> None:
    # Each subinterpreter goes through start-up again, and would repeat that it cannot be attached to.
    if not getattr(_thread, "_is_main_interpreter", lambda: True)():
        return
    # The launcher attaches by itself, once it has read its flags.
    if sys.argv[:1] == ["-m"] and any("uoplift" in word for word in sys.orig_argv[1:]):
        from uoplift import _command_line

        if _command_line.interpreter_flags() is not None:
            return
    value = os.environ.get(_options.SWITCH, "")
    if value.strip().lower() not in ("1", "on", "true", "yes"):
        _jit.say(f"ignoring {_options.SWITCH}={value!r}: use 1, on, true, yes, or 0, off, false, no")
        return
    try:
        _jit.attach({})
    except ValueError as error:
        _jit.say(f"running without the JIT: {error}")


_start()
