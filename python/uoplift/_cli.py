"""The `uoplift` executable. A wheel cannot carry a Rust binary beside the module, so this calls into the module."""

import signal
import sys

from uoplift import _jit


def main() -> int:
    try:
        native = _jit.load()
    except ImportError as error:
        _jit.say(str(error))
        return 1
    # Native code never runs Python's handlers, so Ctrl-C and a closed pipe need their default effect.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # With no arguments at all, the command shows its help.
    words = ["--python", sys.executable, *sys.argv[1:]] if sys.argv[1:] else []
    return int(native.cli(["uoplift", *words]))
