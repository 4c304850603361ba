"""Collects and runs a part of NetworkX's own test suite, as on a fresh checkout."""

import os
import sys
import tempfile
from contextlib import chdir, redirect_stdout

import pytest
from inputs import print_digest

PACKAGES = ["classes", "algorithms.traversal", "algorithms.operators", "algorithms.coloring", "algorithms.bipartite"]
outcomes: list[str] = []


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    outcomes.append(report.outcome)


# Otherwise only the first engine to run would pay for rewriting the assertions.
sys.dont_write_bytecode = True
# pytest would take its settings from the current folder.
with tempfile.TemporaryDirectory() as empty, chdir(empty), open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
    arguments = ["-p", "no:cacheprovider", "--pyargs", *(f"networkx.{package}" for package in PACKAGES)]
    status = pytest.main(arguments, plugins=[sys.modules[__name__]])
print_digest(outcomes)
sys.exit(status)
