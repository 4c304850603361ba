"""Generators and coroutines: exact behaviour, and no object where none escapes."""

import pytest

import harness

PROGRAMS = sorted((harness.ROOT / "tests" / "generators").glob("*.py"))

AWAITS = """
    import asyncio
    async def inc(x):
        return x + 1
    async def hot(n):
        x = 0
        for i in range(n):
            x = await inc(x)
        return x
    print(asyncio.run(hot(1000)))
"""


@pytest.mark.parametrize("options", [(), ("--stress-exits",), ("--disable=merge",)], ids=" ".join)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_behaves_as_interpreted(program, options):
    stats = harness.compare(program.read_text(), options=("--eager", *options), env={"PYTHONMALLOC": "debug"})
    assert harness.regions_run(stats, function="consume")


@pytest.mark.parametrize("attach", ["executors", "monitoring"])
@pytest.mark.parametrize(
    "consumer", ["list(zip_longest(numbers()))", "asyncio.run(pauses())"], ids=["iterator", "task"]
)
def test_c_code_resumes_straight_into_compiled_code(consumer, attach):
    source = f"""
        import asyncio, types
        from itertools import zip_longest
        def numbers():
            for i in range(2000):
                yield i * i
        @types.coroutine
        def pause():
            yield
        async def pauses():
            for _ in range(2000):
                await pause()
        print({consumer})
    """
    assert harness.compare(source, options=("--eager", f"--attach={attach}"))["native_resumptions"] > 1500


def test_an_await_allocates_nothing():
    operations = harness.operations(AWAITS, function="hot")
    assert "succeeds.int_add" in operations
    assert not {"call.new_generator", "box_int", "push_frame", "resume"} & operations


def test_an_await_makes_its_coroutine_when_merging_is_off():
    assert "call.new_generator" in harness.operations(AWAITS, function="hot", options=("--disable=merge",))


def test_a_generator_with_several_yields_stays_virtual():
    source = """
        def both(n):
            for i in range(n):
                yield i
                yield -2 * i
        def hot(n):
            total = 0
            for value in both(n):
                total += value
            return total
        print(sum(map(hot, [3, 0, 5, 6] * 80)))
    """
    assert not {"call.new_generator", "store_slot", "resume"} & harness.operations(source, function="hot")


def test_a_generator_that_escapes_is_resumed_on_its_own_frame():
    source = """
        def count(n):
            for i in range(n):
                yield i
        def hot(numbers):
            total = 0
            for value in numbers:
                total += value
            return total
        print(sum(map(hot, map(count, [3, 0, 5, 6] * 80))))
    """
    operations = harness.operations(source, function="hot")
    assert "store_slot" in operations and "resume" not in operations
