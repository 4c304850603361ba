"""Each program in tests/conformance/ makes code hot, changes the world under it, and prints what happened."""

import platform
from functools import cache

import pytest

import harness

PROGRAMS = sorted((harness.ROOT / "tests" / "conformance").glob("*.py"))
OPTIONS = {"default": (), "eager": ("--eager",), "single_pass": ("--eager", "--generator=single_pass")}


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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the single pass is for x86-64")
def test_the_single_pass_makes_most_regions_and_shares_them_in_eager_mode():
    def share(mode):
        stats = list(filter(None, (compiled(program, mode).stats for program in PROGRAMS)))
        return sum(it["single_pass_regions"] for it in stats) / sum(it["regions_compiled"] for it in stats)

    assert 0.3 < share("eager") < share("single_pass") > 0.7


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the single pass is for x86-64")
def test_a_loop_that_takes_most_of_the_time_is_compiled_again_by_cranelift():
    source = """
import time, uoplift

def kernel():
    total = 0
    for i in range(100_000):
        total += i & 7
    return total

def by_cranelift():
    stats = uoplift.stats()
    return stats["regions_compiled"] - stats["single_pass_regions"]

while not by_cranelift() and time.process_time() < 20:
    assert kernel() == 350_000
print(kernel(), by_cranelift() > 0, uoplift.stats()["single_pass_regions"] > 0)
"""
    result = harness.jit("-c", source)
    assert result.stdout.split() == ["350000", "True", "True"], result.stderr
    assert harness.regions_run(result.stats, function="kernel")


def test_the_example_matches_the_interpreter():
    example = harness.ROOT / "examples" / "nbody.py"
    result = harness.jit("--eager", example, "2000")
    harness.assert_same(result, harness.python(example, "2000"))
    assert harness.regions_run(result.stats, file=example)
