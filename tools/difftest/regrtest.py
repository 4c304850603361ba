"""Runs a module of CPython's tests. Each outcome is written down at once, so that a crash is blamed on the right test.

Its arguments are the module, the journal, and how many tests to pass over. It runs on the interpreter under test.
"""

import faulthandler
import importlib
import json
import random
import signal
import sys
import unittest
from collections.abc import Iterator
from typing import Any


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


class Journal(unittest.TestResult):
    """Each line is a test, its outcome so far, and how many tests a run after a crash should pass over."""

    def __init__(self, path: str, tests: list[unittest.TestCase]) -> None:
        super().__init__()
        self.file = open(path, "a", buffering=1)
        self.positions = {id(test): position for position, test in enumerate(tests, 1)}
        self.position = 0
        self.outcome = "passed"

    def write(self, test: unittest.TestCase, outcome: str) -> None:
        self.outcome = outcome
        self.file.write(json.dumps([test.id(), outcome, self.position]) + "\n")

    def startTest(self, test: unittest.TestCase) -> None:
        random.seed(0)
        self.position = self.positions.get(id(test), self.position)
        self.write(test, "crashed")

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.write(test, "passed")

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if self.outcome != "failed" or not hasattr(test, "test_case"):
            self.write(getattr(test, "test_case", test), "skipped")

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:  # noqa: ANN401
        self.write(test, "skipped")

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self.write(test, "failed")

    def addError(self, test: unittest.TestCase, err: Any) -> None:  # noqa: ANN401
        self.write(test, "failed")
        super().addError(test, err)
        print(test.id(), self.errors.pop()[1], sep="\n", file=sys.__stderr__)

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:  # noqa: ANN401
        if err:
            self.addError(test, err)


def main(module: str, journal: str, passed_over: str) -> None:
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    # Outside CPython's own runner every resource is allowed, the network included.
    vars(importlib.import_module("test.support")).update(use_resources={}, verbose=0)
    tests = list(flatten(unittest.defaultTestLoader.loadTestsFromName(f"test.{module}")))
    result = Journal(journal, tests)
    suite = unittest.TestSuite(tests[int(passed_over) :])
    tests.clear()
    with result.file:
        suite.run(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
