"""A pytest plug-in that writes down each test's outcome at once, so that a crash is blamed on the right test."""

import json
import random

import pytest


class Journal:
    def __init__(self, path: str) -> None:
        self.path = path

    def write(self, test: str, outcome: str) -> None:
        with open(self.path, "a") as file:
            print(json.dumps([test, outcome]), file=file)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        random.seed(0)
        self.write(nodeid, "crashed")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.write(report.nodeid, report.outcome)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.write(report.nodeid, "not collected")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", help="append a line of JSON to this file for each outcome")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Journal(config.getoption("journal")))
