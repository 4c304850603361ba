"""What compiled code takes for constant is changed under it, by the programs in tests/assumptions."""

import platform
import re

import pytest

import harness

FOLDER = harness.ROOT / "tests" / "assumptions"
PROGRAMS = sorted(path for path in FOLDER.glob("*.py") if path.name != "driver.py")


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program_agrees_with_the_interpreter(program):
    expected = harness.python(program)
    assert expected.status == 0, expected.stderr
    actual = harness.jit("--eager", program)
    harness.assert_same(actual, expected)
    cases = re.findall(r"^case (\S+)$", expected.stdout, re.MULTILINE)
    assert cases
    assert [name for name in cases if not harness.regions_run(actual.stats, function=name)] == []


def test_only_exact_arithmetic_is_folded():
    source = """
        A, B = %s
        def loop():
            for _ in range(50):
                total = A * B
            return total
        print(loop())
    """
    assert "float_multiply" not in harness.operations(source % "1.5, 3.0", function="loop")
    assert "float_multiply" in harness.operations(source % "0.1, 3.0", function="loop")


def test_the_program_gets_the_watchers_that_it_would_get_alone():
    stats = harness.compare("""
        import _testcapi
        class C:
            value = 1
        def loop():
            return sum([C.value + len(KEPT) for _ in range(50)])
        KEPT = "a"
        print(loop())
        for sort in "dict", "type", "code":
            taken = getattr(_testcapi, f"add_{sort}_watcher")(0)
            clear = getattr(_testcapi, f"clear_{sort}_watcher")
            clear(taken)
            for unused in taken, taken + 1:
                try:
                    clear(unused)
                except ValueError as error:
                    print(error)
        C.value, KEPT = 2, "ab"
        print(loop())
    """)
    assert harness.regions_run(stats, function="loop")


@pytest.mark.parametrize("options", [("--eager",), ()], ids=["eager", "default"])
def test_another_interpreter_loop_finds_no_sites(options):
    source = """
        import _testinternalcapi
        import uoplift
        def hot():
            return sum([n for n in range(50)])
        while uoplift.is_enabled() and not any(region["runs"] for region in uoplift.stats()["regions"]):
            [hot() for _ in range(1000)]
        [hot() for _ in range(50)]
        _testinternalcapi.set_eval_frame_interp([])
        total = hot()
        _testinternalcapi.set_eval_frame_default()
        print(total)
    """
    assert harness.regions_run(harness.compare(source, options=options))


def test_a_probe_that_finds_no_memory_declines():
    stats = harness.compare("""
        import _testcapi
        def loop(keys, starve, feed):
            for n in range(40):
                if n >= 20:
                    starve(0)
                    found = keys.get(n)
                    feed()
            return found
        print(loop({39: "found"}, _testcapi.set_nomemory, _testcapi.remove_mem_hooks))
    """)
    assert harness.regions_run(stats, function="loop")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="few other processors can trap")
@pytest.mark.parametrize("options", [("--eager",), ()], ids=["eager", "default"])
def test_floating_point_traps_are_the_programs_alone(options):
    source = """
        import ctypes
        import os
        import uoplift
        libm = ctypes.CDLL("libm.so.6")
        INVALID, DIVISION, OVERFLOW = 1, 4, 8
        def hot(traps):
            total, seen = 0.0, set()
            for n in range(300):
                total += n * 0.5
                if n == 3:
                    libm.feenableexcept(traps)
                elif n > 3 and n % 50 == 4:
                    seen.add(libm.fegetexcept())
            return total, seen
        def runs():
            return sum(region["runs"] for region in uoplift.stats()["regions"] if region["function"] == "hot")
        def work(traps):
            before = len(uoplift.stats()["regions"])
            hot.__code__ = hot.__code__.replace()
            print(hot(traps), flush=True)
            while uoplift.is_enabled() and (len(uoplift.stats()["regions"]) == before or not runs()):
                [hot(traps) for _ in range(100)]
            print(hot(traps), libm.fegetexcept(), flush=True)
        work(INVALID | DIVISION)
        if os.fork() == 0:
            work(OVERFLOW)
            os._exit(0)
        print(os.wait()[1])
        libm.fedisableexcept(INVALID | DIVISION)
    """
    assert harness.regions_run(harness.compare(source, options=options), function="hot")
