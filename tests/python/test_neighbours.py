"""Each program in tests/neighbours/ runs hot code beside something that JITs tend to get along with badly."""

import pytest

import harness

PROGRAMS = sorted((harness.ROOT / "tests" / "neighbours").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_matches_the_interpreter(program):
    expected = harness.python(program)
    assert (expected.status, expected.stderr) == (0, "")
    harness.assert_same(harness.jit(program), expected)
    for way in "executors", "monitoring":
        eager = harness.jit("--eager", f"--attach={way}", program)
        harness.assert_same(eager, expected)
        assert harness.regions_run(eager.stats, file=program)
