"""The C API, driven by tests/host/host.c, which records with CPython's own recorder."""

import json
import os
import subprocess
import sysconfig
import textwrap

import pytest

import harness

HOST = harness.ROOT / "tests" / "host"
PREFIX = harness.ROOT / "target" / "capi"
PROGRAMS = sorted((harness.ROOT / "tests" / "conformance").glob("*.py"))


def build_host(directory, libraries):
    include = sysconfig.get_path("include")
    flags = ["-O1", "-Wall", "-Werror", "-DNDEBUG", "-fPIC", "-shared", f"-I{PREFIX}/include"]
    flags += [f"-isystem{include}{part}" for part in ("", "/internal", "/internal/mimalloc")]
    subprocess.run(
        [os.environ.get("CC", "cc"), *flags, HOST / "host.c", *libraries, "-o", directory / "host.so"], check=True
    )
    return {"PYTHONPATH": str(directory)}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    assert (PREFIX / "lib" / "libuoplift.so").exists(), "run scripts/build-capi"
    return build_host(tmp_path_factory.mktemp("host"), [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-luoplift"])


def hosted(env, tmp_path, script, *options):
    stats = tmp_path / "stats.json"
    flags = [word for option in options for word in ("--option", option)]
    result = harness.python(HOST / "run.py", "--stats", stats, *flags, script, env=env)
    result.stats = json.loads(stats.read_text() or "null") if stats.exists() else None
    return result


def run_source(env, tmp_path, source, *options):
    script = tmp_path / "program.py"
    script.write_text(textwrap.dedent(source))
    result = hosted(env, tmp_path, script, *options)
    assert (result.status, result.stderr) == (0, "")
    return result


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_conformance(env, tmp_path, program):
    result = hosted(env, tmp_path, program, "eager")
    harness.assert_same(result, hosted(env, tmp_path, program, "none"))
    assert result.status == 0
    assert result.stats["regions_compiled"]


LOOPS = """
    import host
    def hot(values):
        total = 0
        for value in values:
            total += value
        return total
    def lukewarm():
        for _ in range(40):
            pass
"""


def test_only_what_the_host_offers_is_compiled(env, tmp_path):
    result = run_source(env, tmp_path, LOOPS + "    lukewarm(); print(hot(range(1000)))", "eager")
    assert result.stdout == "499500\n"
    assert [region["function"] for region in harness.regions_run(result.stats)] == ["hot"]


def test_the_static_library_compiles_in_the_background(tmp_path):
    env = build_host(tmp_path, [PREFIX / "lib" / "libuoplift.a", "-lgcc_s", "-lpthread", "-lm", "-ldl"])
    wait = """    while '"hot"' not in host.stats()[0]: hot(range(1000))\n    print(hot(range(1000)))"""
    result = run_source(env, tmp_path, LOOPS + wait)
    assert result.stdout == "499500\n"
    assert harness.regions_run(result.stats, function="hot")


def test_hot_exits_are_reported(env, tmp_path):
    source = LOOPS + "    hot([1] * 1000); before = host.stats()[3]; hot([0.5] * 1000); print(host.stats()[3] > before)"
    assert run_source(env, tmp_path, source, "eager").stdout == "True\n"


def test_invalidation_discards_only_the_code_named(env, tmp_path):
    source = """
    import json
    discarded = lambda: json.loads(host.stats()[0])["discarded"]
    hot(range(1000))
    host.invalidate(lukewarm.__code__)
    print(discarded())
    host.invalidate(hot.__code__)
    print(discarded(), hot(range(1000)))
    """
    assert run_source(env, tmp_path, LOOPS + source, "eager").stdout == "{}\n{'invalidated_by_host': 1} 499500\n"


def test_errors_are_values(env, tmp_path):
    source = """
    def generator():
        yield
    def attempt(function, *arguments):
        try:
            function(*arguments)
        except RuntimeError as error:
            print(error)
    attempt(host.offer, hot, 0)
    attempt(host.offer, hot.__code__, 10_000)
    attempt(host.offer, generator.__code__, 2)
    attempt(host.start, "loop_threshold=x")
    host.stop()
    attempt(host.invalidate, None)
    """
    assert run_source(env, tmp_path, LOOPS + source).stdout.splitlines() == [
        "2: that is not a code object",
        "2: the trace does not start in its code object",
        "1: the trace starts in neither a loop nor a plain function",
        '2: option loop_threshold cannot be "x": use a whole number from 1 to 1073741824',
        "3: uoplift is not started",
    ]
