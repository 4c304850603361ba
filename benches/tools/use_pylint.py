"""Runs all of pylint's default checks on some large modules of the standard library."""

import os
import sysconfig

from inputs import print_digest
from pylint import lint, reporters

MODULES = ["configparser", "dataclasses", "difflib", "doctest", "enum", "pdb", "pickle", "subprocess"]

reporter = reporters.CollectingReporter()
paths = [os.path.join(sysconfig.get_path("stdlib"), f"{module}.py") for module in MODULES]
lint.Run([f"--rcfile={os.devnull}", *paths], reporter=reporter, exit=False)
assert len(reporter.messages) > 100
print_digest(sorted((message.module, message.line, message.msg_id) for message in reporter.messages))
