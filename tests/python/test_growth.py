"""Compiling is linear in the width and the length of the code, or is declined. Work is counted, not timed."""

import json
import re
import sys

import pytest

import harness

sys.path.insert(0, str(harness.ROOT / "benches"))
from growth_shapes import PROGRAMS, TRACES

# The sizes lie beyond the bounds on what the compiler tracks, below which it does more for each statement.
PROGRAM_SIZE, TRACE_SIZE, FACTOR, MOST_GROWTH = 70, 500, 3, 4
DECLINED = {"guards_on_a_deep_stack", "deep_stack_at_the_start", "many_operands", "nested_loops"}
# One version of each region, from a recording that has seen all paths.
ONCE = ("--eager", "--exit-threshold=1000000", "--patience=20000", "--max-trace-length=100000", "--max-memory=1G")


def command(*args, stdin=""):
    return harness.python("-c", "import sys, uoplift._cli; sys.exit(uoplift._cli.main())", *args, stdin=stdin)


def sizes(trace):
    """The analysis's work, the optimized form with its exits, and the machine code."""
    optimized, assembled = command("opt", "--json", "--exits", "-", stdin=trace), command("asm", "-", stdin=trace)
    assert optimized.status == assembled.status == 0, optimized.stderr + assembled.stderr
    return json.loads(optimized.stdout)["work"], len(optimized.stdout), assembled.stdout.count("\n")


def assert_linear(small, large):
    assert all(after <= MOST_GROWTH * before for before, after in zip(small, large, strict=True)), (small, large)


# Unpacking has a stack as deep as it is wide, which only the budget bounds.
@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - {"unpacking"}))
def test_a_wide_program_is_compiled_with_linear_work(name, tmp_path):
    def trace(size):
        folder = tmp_path / str(size)
        folder.mkdir()
        source = PROGRAMS[name](size) + "print([kernel(200) for _ in range(3)])"
        stats = harness.compare(source, options=(*ONCE, f"--trace-dir={folder}"))
        assert harness.regions_run(stats, function="kernel") and "too_complex" not in stats["left_interpreted"]
        return max((path.read_text() for path in folder.iterdir()), key=len)

    assert_linear(sizes(trace(PROGRAM_SIZE)), sizes(trace(FACTOR * PROGRAM_SIZE)))


@pytest.mark.parametrize("name", sorted(TRACES.keys() - DECLINED - {"deep_stack"}))
def test_a_large_trace_file_is_compiled_with_linear_work(name):
    assert_linear(sizes(TRACES[name](TRACE_SIZE)), sizes(TRACES[name](FACTOR * TRACE_SIZE)))


def test_a_very_deep_stack_is_compiled_and_listed_in_linear_space():
    assert_linear(sizes(TRACES["deep_stack"](4_000))[1:], sizes(TRACES["deep_stack"](4_000 * FACTOR))[1:])


@pytest.mark.parametrize("name", sorted(DECLINED))
def test_a_trace_file_that_is_too_wide_is_declined(name):
    assert command("opt", "--summary", "-", stdin=TRACES[name](20)).status == 0
    for subcommand in ("opt", "asm"):
        result = command(subcommand, "-", stdin=TRACES[name](10_000))
        assert (result.status, result.stdout) == (3, "")
        assert "too complex to compile" in result.stderr


def test_code_that_is_too_wide_stays_interpreted_without_a_fault():
    stats = harness.compare(PROGRAMS["unpacking"](1000) + "print(kernel(50)[-1])")
    assert stats["left_interpreted"]["too_complex"]


def test_code_that_has_been_declined_is_not_tried_again():
    # Code that is dropped for another reason gets its next chance after 50 ms.
    source = PROGRAMS["unpacking"](1000) + (
        "import time, uoplift\n"
        "while 'too_complex' not in uoplift.stats()['left_interpreted']: kernel(1000)\n"
        "start = time.thread_time()\n"
        "while time.thread_time() < start + 0.5: kernel(1000)\n"
    )
    log = harness.jit("--payback=0", "--loop-threshold=10", "--log=events", "-c", source).stderr
    places = re.findall(r"declined region \d+, (.*) in ", log)
    assert places and len(places) == len(set(places))


@pytest.mark.parametrize("flags", [("--max-memory=1M",), ("--max-memory=1M", "--stress-exits"), ()], ids=str)
def test_a_large_region_is_compiled_in_parts(flags):
    """With little memory the parts are small, and loops and joins straddle them."""
    source = PROGRAMS["inner_loops"](30 if flags else 400).replace("range(2)", "range(i % 3)") + "print(kernel(300))"
    stats = harness.compare(source, options=(*ONCE, "--generator=cranelift", *flags))
    assert harness.regions_run(stats, function="kernel")


@pytest.mark.parametrize(("size", "widened"), [(4, False), (14, True), (200, False)])
def test_a_change_that_moves_on_by_one_local_in_each_round_settles(size, widened):
    stats = harness.compare(PROGRAMS["shift_register"](size) + "print(kernel(1000))")
    assert harness.regions_run(stats, function="kernel")
    assert bool(stats["rules"]["widen_loop"]) == widened
    assert bool(stats["rules"]["store_untracked"]) == (size == 200)


def test_a_long_chain_of_virtual_objects_is_made_real():
    # Each is reached in two ways from the one before, so there are 2 ** 300 ways to the last.
    source = PROGRAMS["linked_objects"](300).replace("kept[0] = ", "") + "print(kernel(50), kernel(50))"
    stats = harness.compare(source)
    assert harness.regions_run(stats, function="kernel") and stats["rules"]["materialize"]
