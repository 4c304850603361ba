"""The two ways of attaching. `scripts/check-releases` runs the conformance programs in each."""

import textwrap

import pytest

import harness

HOT = """
def hot():
    return sum([i for i in range(200)])
print(hot())
"""


def run(way, source):
    return harness.jit("--eager", f"--attach={way}", "-c", source)


@pytest.mark.parametrize(("way", "opcode"), [("executors", "ENTER_EXECUTOR"), ("monitoring", "INSTRUMENTED_RESUME")])
def test_the_option_chooses(way, opcode):
    source = HOT + f"import dis; print(hot.__code__._co_code_adaptive[0] == dis.opmap[{opcode!r}])"
    result = run(way, source)
    assert (result.stdout, result.stderr) == ("19900\nTrue\n", "")
    assert harness.regions_run(result.stats, function="hot")


def test_without_a_free_tool_id_the_jit_says_so_and_stays_off():
    source = """
import sys, uoplift
for tool in range(6):
    sys.monitoring.use_tool_id(tool, "other")
print(uoplift.enable(attach="monitoring"), uoplift.is_enabled())
sys.monitoring.free_tool_id(2)
print(uoplift.enable(attach="monitoring"))
"""
    result = harness.python("-c", source)
    assert result.stdout == "False False\nTrue\n"
    assert result.stderr == "uoplift: running without the JIT: no tool id of sys.monitoring is free\n"


def test_a_program_may_take_every_tool_id_while_the_jit_runs():
    take = "import sys\nfor tool in range(6): sys.monitoring.use_tool_id(tool, 'other')\n"
    result = run("monitoring", HOT + take + "exec('for i in range(99): hot()')\nprint(hot())")
    assert (result.status, result.stdout) == (0, "19900\n19900\n")
    assert harness.regions_run(result.stats, function="hot")


@pytest.mark.parametrize(
    ("name", "way", "loops"),
    [
        ("exceptions_monitored_from_a_callee", "executors", 56),
        ("exceptions_monitored_from_a_callee", "monitoring", 56),
        ("tools_started_at_the_end_of_a_round", "monitoring", 36),
    ],
)
def test_a_tool_that_starts_under_compiled_code_gets_the_interpreters_events(name, way, loops):
    program = harness.ROOT / "tests" / "conformance" / f"{name}.py"
    result = harness.jit("--eager", f"--attach={way}", program)
    harness.assert_same(result, harness.python(program))
    assert len(result.stdout.splitlines()) == loops
    assert sum(region["runs"] for region in harness.regions_run(result.stats, function="loop")) >= loops


@pytest.mark.parametrize("way", ["executors", "monitoring"])
@pytest.mark.parametrize("action", ["pass", "raise KeyError"])
def test_a_tracer_that_an_inlined_setter_installs_hears_of_every_line(way, action):
    source = f"""
import sys
log = []
def trace(frame, event, value):
    log.append((frame.f_code.co_name, event, frame.f_lineno))
    return trace
class Switch:
    def __setitem__(self, key, is_on):
        if is_on:
            sys._getframe(1).f_trace = sys._getframe(2).f_trace = trace
            sys.settrace(trace)
            {action}
def inner(switch, i):
    switch[0] = i == 90
    return i
def outer(switch):
    for i in range(92):
        try:
            inner(switch, i)
        except KeyError:
            log.append("caught")
outer(Switch())
sys.settrace(None)
print(*log, sep="\\n")
"""
    result = run(way, source)
    harness.assert_same(result, harness.python("-c", source))
    assert harness.regions_run(result.stats, function="outer")


@pytest.mark.parametrize("how", [{"args": ["--quiet"]}, {"env": {"UOPLIFT_QUIET": "1"}}], ids=str)
def test_the_line_about_running_without_the_jit_can_be_silenced(how):
    def stderr(args=(), env=None):
        return harness.python("-m", "uoplift", *args, "-c", "pass", env={"PYTHON_JIT": "1"} | (env or {})).stderr

    assert "running without the JIT" in stderr()
    assert stderr(**how) == ""


def test_a_write_to_locals_is_heard_through_a_method_that_was_bound_before():
    source = """
        import sys, uoplift
        def hot():
            update, total = sys._getframe().f_locals.update, 0
            if sys.argv[1:]:
                uoplift.enable(eager=True, attach="monitoring")
            for number in range(300):
                box = alias = [number]
                update({"box": [-1]} if number % 10 == 9 else {})
                total += box[0] + alias[0]
            return total
        print(hot())
        assert not sys.argv[1:] or any(region["runs"] for region in uoplift.stats()["regions"])
    """
    expected, actual = (harness.python("-c", textwrap.dedent(source), *words) for words in ([], ["jit"]))
    assert actual == expected and expected.status == 0


def test_the_jit_may_be_switched_off_by_a_signal_handler_that_interrupts_an_event():
    """An instruction attends to signals first, and then looks up the tools of its code."""
    source = """
        import signal, uoplift
        def switch(*_):
            global switches
            switches += 1
            uoplift.disable() if uoplift.is_enabled() else uoplift.enable(eager=True, attach="monitoring")
            signal.setitimer(signal.ITIMER_REAL, 0.002)
        def count():
            while True:
                yield
        switches, numbers = 0, count()
        signal.signal(signal.SIGALRM, switch)
        switch()
        while switches < 60:
            for _ in range(100):
                next(numbers)
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print(uoplift.stats()["regions_compiled"] > 0)
    """
    assert harness.python("-c", textwrap.dedent(source)) == harness.Result(0, "True\n", "")
