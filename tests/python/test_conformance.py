"""Each program in tests/conformance/ makes code hot, changes the world under it, and prints what happened."""

from functools import cache

import pytest

import harness

PROGRAMS = sorted((harness.ROOT / "tests" / "conformance").glob("*.py"))
OPTIONS = {"default": (), "eager": ("--eager",)}


@cache
def interpreted(program):
    return harness.python(program)


@cache
def compiled(program, mode):
    return harness.jit(*OPTIONS[mode], program)


@pytest.mark.parametrize("mode", OPTIONS)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_matches_the_interpreter(program, mode):
    expected = interpreted(program)
    assert expected.status == 0, expected.stderr
    harness.assert_same(compiled(program, mode), expected)


def test_most_programs_run_compiled_code():
    """Agreeing with the interpreter proves little if the interpreter did all the work."""

    def runs_own_region(program):
        stats = compiled(program, "eager").stats
        return stats is not None and harness.regions_run(stats, file=program)

    missed = [program.stem for program in PROGRAMS if not runs_own_region(program)]
    assert PROGRAMS
    assert len(missed) <= 0.1 * len(PROGRAMS), missed


def test_the_example_matches_the_interpreter():
    example = harness.ROOT / "examples" / "nbody.py"
    result = harness.jit("--eager", example, "2000")
    harness.assert_same(result, harness.python(example, "2000"))
    assert harness.regions_run(result.stats, file=example)
