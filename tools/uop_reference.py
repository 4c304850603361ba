"""The uop reference, which the DSL's compiler generates on demand."""

import functools
import subprocess
from pathlib import Path


@functools.cache
def uop_reference() -> str:
    """The Markdown tables of all uops and of each instruction's cases."""
    command = ["cargo", "run", "--quiet", "--package=uoplift-dsl", "--", "reference"]
    return subprocess.check_output(command, cwd=Path(__file__).parent, encoding="utf-8")
