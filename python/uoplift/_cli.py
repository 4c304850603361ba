"""The `uoplift` command of an installed package: it tells the package's executable which Python it belongs to."""

import os
import sys

EXECUTABLE = os.path.join(os.path.dirname(__file__), "bin", "uoplift")


def main() -> str:
    """Replace this process with the executable, or return why that failed."""
    # With no arguments at all, the command shows its help.
    words = ["--python", sys.executable, *sys.argv[1:]] if sys.argv[1:] else []
    try:
        os.execv(EXECUTABLE, ["uoplift", *words])
    except OSError as error:
        return f"uoplift: cannot run {EXECUTABLE}: {error.strerror}"
