"""The programs in tests/uops, each of which starts with the uops that it must get compiled."""

import re

import pytest

import harness

FOLDER = harness.ROOT / "tests" / "uops"
PROGRAMS = sorted(path for path in FOLDER.glob("*.py") if path.name != "driver.py")


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program_agrees_with_the_interpreter(program):
    expected = harness.python(program)
    assert expected.status == 0, expected.stderr
    actual = harness.jit("--eager", program)
    harness.assert_same(actual, expected)
    wanted = " ".join(re.findall(r"^# uops: (.*)", program.read_text(), re.MULTILINE)).split()
    assert wanted
    assert [name for name in wanted if name not in actual.stats["uops"]] == []
    assert harness.regions_run(actual.stats, file=program.name)
