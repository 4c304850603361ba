"""Checks the layout of the standard library's top-level modules from `a` to `o`."""

import sysconfig
from pathlib import Path

import pycodestyle
from inputs import print_digest


def complaints(module: Path) -> list[str]:
    checker = pycodestyle.Checker(str(module), quiet=True, max_line_length=72)
    checker.check_all()
    return checker.report.get_statistics()


print_digest(map(complaints, sorted(Path(sysconfig.get_path("stdlib")).glob("[a-o]*.py"))))
