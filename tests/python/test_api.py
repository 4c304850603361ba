"""`import uoplift`. Each test has a process of its own, so that the JIT never attaches to pytest."""

import json
import re
import textwrap

import pytest

import harness
import uoplift
from uoplift import _jit, _native

PRELUDE = """
import json, os, sys, uoplift

def work():
    total = 0
    for i in range(5000):
        total += i * i
    return total
"""


def run(source, **how):
    result = harness.python("-c", PRELUDE + textwrap.dedent(source), **how)
    assert result.status == 0, result.stderr
    return result


def test_the_public_names():
    assert sorted(uoplift.__all__) == ["compile_now", "disable", "enable", "interpreted", "is_enabled", "stats"]
    assert all(getattr(uoplift, name).__doc__ for name in uoplift.__all__)


def test_nothing_is_loaded_until_it_is_needed():
    run("""
        uoplift.disable()
        with uoplift.interpreted():
            assert uoplift.interpreted(work)() and uoplift.compile_now() == uoplift.stats()["regions_compiled"] == 0
        assert uoplift.is_enabled() is False
        assert "uoplift._native" not in sys.modules
    """)


def test_switching_on_and_off_repeatedly():
    result = run("""
        expected = work()
        for _ in range(3):
            assert uoplift.enable(eager=True) is True
            assert uoplift.enable(eager=True) is True
            assert uoplift.is_enabled() is True
            assert work() == expected
            uoplift.disable()
            uoplift.disable()
            assert uoplift.is_enabled() is False
            assert work() == expected
    """)
    assert result.stderr == ""


def test_stats_before_anything_ran_are_empty_even_without_the_library():
    stats = json.loads(_native.stats_json())
    assert stats == json.loads(_jit._NO_STATS)
    assert not any(stats.values())


def test_stats_describe_compiled_code():
    stats = json.loads(run("uoplift.enable(eager=True); work(); print(json.dumps(uoplift.stats()))").stdout)
    assert stats["regions_compiled"] > 0
    assert stats["guards_recorded"] > 0
    regions = harness.regions_run(stats, file="<string>", function="work")
    assert regions
    assert all(4 <= region["line"] <= 8 for region in regions)


def test_nothing_is_compiled_after_disable():
    run("""
        uoplift.enable(eager=True)
        uoplift.disable()
        work()
        assert not [region for region in uoplift.stats()["regions"] if region["function"] == "work"]
    """)


def test_the_manual_has_every_option_and_statistic():
    manual = (harness.ROOT / "docs" / "usage.md").read_text()
    for name, default, _ in _native.options():
        assert f"| `{name}` | {f'`{default}` ' if default else ''}|" in manual
    assert [key for key in json.loads(_native.stats_json()) if f"`{key}`" not in manual] == []


def test_what_was_promised_is_still_there():
    """These lists may only grow. What is outside them must be marked as a diagnostic."""
    options = """stats_json eager loop_threshold call_threshold exit_threshold compile_share max_memory max_trace_length
        max_inline_depth max_inline_size perf pace_gc exclude include attach quiet"""
    keys = """regions_compiled guards_recorded guards_kept exits abandoned discarded left_interpreted faults
        compile_seconds memory_bytes regions collections_postponed collections_searched"""
    promised, diagnostics = harness.python("-m", "uoplift", "--help").stdout.split("\ndiagnostics")
    listed = [
        {flag.replace("-", "_") for flag in re.findall(r"(?m)^  --([\w-]+)", it)} for it in (promised, diagnostics)
    ]
    assert listed[0] == set(options.split())
    manual = (harness.ROOT / "docs" / "usage.md").read_text().partition("\n## Diagnostics\n")[2]
    assert listed[1] and all(f"| `{name}` |" in manual for name in listed[1])
    stats = json.loads(run("uoplift.enable(eager=True); work(); print(json.dumps(uoplift.stats()))").stdout)
    assert stats.keys() >= set(keys.split()) and stats["regions"][0].keys() >= {
        "file",
        "line",
        "module",
        "function",
        "runs",
    }


def test_every_option_is_a_keyword():
    run(f"assert uoplift.enable(**{ {name: default for name, default, _ in _native.options()} })")


def test_keywords_take_python_values_and_override_variables(tmp_path):
    source = "import pathlib; assert uoplift.enable(eager=False, loop_threshold=7, stats_json=pathlib.Path('s.json'))"
    run(source, env={"UOPLIFT_LOOP_THRESHOLD": "many"}, cwd=tmp_path)
    assert "regions" in json.loads((tmp_path / "s.json").read_text())


@pytest.mark.parametrize(
    "keyword",
    [
        "nonsense=1",
        "eager='perhaps'",
        "loop_threshold='many'",
        "loop_threshold=-1",
        "loop_threshold=None",
        "stats_json=True",
    ],
)
def test_a_wrong_option_is_named(keyword):
    result = run(f"""
        try:
            uoplift.enable({keyword})
        except ValueError as error:
            print(error)
        assert not uoplift.is_enabled()
    """)
    assert keyword.partition("=")[0] in result.stdout


def test_declining_says_why_once():
    result = run("print(uoplift.enable(), uoplift.enable(), uoplift.is_enabled())", env={"PYTHON_JIT": "1"})
    assert result.stdout == "False False False\n"
    (reason,) = result.stderr.splitlines()
    assert "PYTHON_JIT" in reason


def test_forking_is_silent_and_the_child_stays_enabled():
    source = """
        uoplift.enable()
        uoplift.enable()
        expected = work()
        if os.fork() == 0:
            sys.exit(0 if uoplift.is_enabled() and work() == expected else 1)
        assert os.wait()[1] == 0
    """
    assert run(source, env={"PYTHONWARNINGS": "always"}).stderr == ""
