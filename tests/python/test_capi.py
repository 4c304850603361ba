"""The C API, driven by tests/host/, which puts it in the place of CPython's optimizer."""

import json
import platform
import subprocess
import sys
import textwrap

import pytest

import harness

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the test host writes an x86-64 jump")

HOST = harness.ROOT / "tests" / "host"
PROGRAMS = sorted((harness.ROOT / "tests" / "conformance").glob("*.py"))
# CPython's recorder starts early, and tries again soon.
THRESHOLDS = {
    "PYTHON_JIT_JUMP_BACKWARD_INITIAL_VALUE": "64",
    "PYTHON_JIT_JUMP_BACKWARD_INITIAL_BACKOFF": "2",
    "PYTHON_JIT_RESUME_INITIAL_VALUE": "150",
    "PYTHON_JIT_RESUME_INITIAL_BACKOFF": "2",
}
EAGER = ("--option", "eager")


def build_host(directory, *flags):
    subprocess.run([sys.executable, HOST / "build.py", directory, *flags], check=True)
    return THRESHOLDS | {"PYTHONPATH": str(directory)}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return build_host(tmp_path_factory.mktemp("host"))


def hosted(env, tmp_path, script, *flags):
    stats = tmp_path / "stats.json"
    result = harness.python(HOST / "run.py", "--stats", stats, *flags, script, env=env)
    result.stats = json.loads(stats.read_text()) if stats.exists() else None
    return result


def run_source(env, tmp_path, source, *flags):
    script = tmp_path / "program.py"
    script.write_text(textwrap.dedent(source))
    result = hosted(env, tmp_path, script, *flags)
    assert (result.status, result.stderr) == (0, "")
    assert not result.stats["host"]["errors"]
    return result


def region_of(result, function):
    (region,) = harness.regions_run(result.stats, function=function)
    return region


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_conformance(env, tmp_path, program):
    result = hosted(env, tmp_path, program, *EAGER)
    harness.assert_same(result, harness.python(program))
    assert harness.regions_run(result.stats)
    assert not result.stats["host"]["errors"]


LOOPS = """
    import host, json
    def hot(values):
        total = 0
        for value in values:
            total += value
        return total
    def lukewarm():
        for _ in range(40):
            pass
    def discarded():
        return json.loads(host.stats())["discarded"]
"""


def test_only_what_the_host_offers_is_compiled(env, tmp_path):
    result = run_source(env, tmp_path, LOOPS + "    lukewarm(); print(hot(range(1000)))", *EAGER)
    assert result.stdout == "499500\n"
    assert [region["function"] for region in harness.regions_run(result.stats, file="program.py")] == ["hot"]


def test_an_executor_that_the_host_does_not_install_never_runs(env, tmp_path):
    source = """
    import dis
    jump = next(each.offset for each in dis.get_instructions(hot) if each.opname == "JUMP_BACKWARD")
    host.intercept(lambda *_: False)
    executor = host.make_executor(hot.__code__, jump, "_START_EXECUTOR")
    print(type(executor).__name__, hot(range(1000)))
    """
    result = run_source(env, tmp_path, LOOPS + source, *EAGER)
    assert result.stdout == "Site 499500\n"
    assert not harness.regions_run(result.stats, function="hot")


# The later values take another branch, or have another class. The last statement leaves the loop one back edge.
PHASES = """
    def phases(values):
        total = 0
        for value in values:
            if value is None:
                total ^= 5
            else:
                total += value
            last = value
        return total
    print(phases([1] * 1000 + [%s] * 1000))
"""


@pytest.mark.parametrize(("later", "total", "uop"), [(None, 1000, "XOR_INT"), (0.5, 1500.0, "ADD_FLOAT")])
def test_a_path_is_compiled_only_once_the_host_has_recorded_it(env, tmp_path, later, total, uop):
    without = run_source(env, tmp_path, PHASES % later, *EAGER, "--no-side-traces")
    grown = run_source(env, tmp_path, PHASES % later, *EAGER)
    assert without.stdout == grown.stdout == f"{total}\n"
    assert f"_BINARY_OP_{uop}" not in without.stats["uops"]
    assert region_of(without, "phases")["runs"] >= 1000
    assert f"_BINARY_OP_{uop}" in grown.stats["uops"]
    assert region_of(grown, "phases")["runs"] < 50
    assert grown.stats["host"]["hot_exits"] >= grown.stats["host"]["side_traces"] > 0


def test_the_branch_compiled_is_the_hosts_and_not_the_one_seen_first(env, tmp_path):
    source = """
    import host
    flag = True
    def loop():
        total = 0
        for value in range(1000):
            if flag:
                total += value
            else:
                total ^= value
            last = value
    def take_and_switch(code, offset, uops, frame):
        global flag
        if code is not loop.__code__:
            return False
        flag = False
        return host.optimize_with_uoplift(frame)
    host.intercept(take_and_switch)
    loop()
    flag = True
    loop()
    """
    uops = run_source(env, tmp_path, source, *EAGER, "--no-side-traces").stats["uops"]
    assert "_BINARY_OP_ADD_INT" in uops
    assert "_BINARY_OP_XOR_INT" not in uops


def test_an_exit_is_reported_from_under_compiled_callers(env, tmp_path):
    source = """
    def descend(depth, value):
        if depth:
            return descend(depth - 1, value) + 1
        if value > 2000:
            return value ^ 1
        return value
    print(sum([descend(9, value) for value in range(4000)]))
    """
    result = run_source(env, tmp_path, source, *EAGER)
    assert result.stdout == f"{sum(9 + (value ^ (value > 2000)) for value in range(4000))}\n"
    assert "_BINARY_OP_XOR_INT" in result.stats["uops"]


def test_a_loop_too_long_for_one_byte_of_jump(env, tmp_path):
    body = "; ".join(["total += value"] * 40)
    source = f"""
    import host, dis, _opcode
    def long():
        total = 0
        for value in range(1000):
            {body}
        return total
    jump = next(each for each in dis.get_instructions(long) if each.opname == "JUMP_BACKWARD")
    total, executor = long(), _opcode.get_executor(long.__code__, jump.start_offset)
    print(total, jump.offset - jump.start_offset, type(executor).__name__)
    del executor
    host.detach(long.__code__)
    """
    result = run_source(env, tmp_path, source, *EAGER)
    assert result.stdout == f"{40 * 499500} 2 Site\n"
    assert region_of(result, "long")["runs"] < 10
    assert result.stats["discarded"]["executor_freed"] == 1


def test_the_static_library_compiles_in_the_background(tmp_path):
    wait = """    while '"hot"' not in host.stats(): hot(range(1000))\n    print(hot(range(1000)))"""
    result = run_source(build_host(tmp_path, "--static"), tmp_path, LOOPS + wait)
    assert result.stdout == "499500\n"
    assert harness.regions_run(result.stats, function="hot")


def test_invalidation_discards_only_the_code_named(env, tmp_path):
    source = """
    hot(range(1000))
    host.invalidate(lukewarm.__code__)
    print(discarded())
    host.invalidate(hot.__code__)
    print(discarded(), hot(range(1000)))
    """
    result = run_source(env, tmp_path, LOOPS + source, *EAGER)
    assert result.stdout == "{}\n{'invalidated_by_host': 1} 499500\n"
    assert region_of(result, "hot")["versions"] == 2


def test_freeing_the_executor_frees_the_code(env, tmp_path):
    source = """
    memory = lambda: json.loads(host.stats())["memory_bytes"]
    hot(range(1000))
    before = memory()
    host.detach(hot.__code__)
    print(discarded(), memory() < before, hot(range(1000)))
    """
    result = run_source(env, tmp_path, LOOPS + source, *EAGER)
    assert result.stdout == "{'executor_freed': 1} True 499500\n"
    assert region_of(result, "hot")["versions"] == 2


def test_errors_are_values(env, tmp_path):
    source = """
    def attempt(function, *arguments):
        try:
            function(*arguments)
        except RuntimeError as error:
            print(error)
    attempt(host.make_executor, hot, 0, "_START_EXECUTOR")
    attempt(host.make_executor, hot.__code__, 10_000, "_START_EXECUTOR")
    attempt(host.make_executor, hot.__code__, 0, "_SET_IP")
    attempt(host.make_executor, hot.__code__, 4, "_START_EXECUTOR")
    attempt(host.start, "loop_threshold=x")
    host.stop()
    attempt(host.invalidate, None)
    """
    assert run_source(env, tmp_path, LOOPS + source).stdout.splitlines() == [
        "2: that is not a code object",
        "2: an instruction of the trace lies outside its code object",
        "2: the trace does not begin with _START_EXECUTOR",
        "1: the trace starts at neither the end of a loop nor the start or resumption of a function",
        '2: option loop_threshold cannot be "x": use a whole number from 1 to 1073741824',
        "3: uoplift is not started",
    ]
