"""The `UOPLIFT` switch, which uoplift.pth reads in every process."""

import json

import pytest

import harness
from uoplift import _native

STATE = "import sys; native = sys.modules.get('uoplift._native'); print(native and native.is_enabled())"


def start(source=STATE, *, cwd=None, **variables):
    return harness.python("-c", source, env=variables, cwd=cwd)


def spellings(words):
    return sorted({spelling for word in words for spelling in (word, word.upper(), f" {word.title()} ")})


@pytest.mark.parametrize("value", spellings(["", "0", "off", "false", "no"]))
def test_off_imports_nothing(value):
    source = "import sys; print([name for name in sys.modules if 'uoplift' in name])"
    assert start(source, UOPLIFT=value, UOPLIFT_EAGER="1") == harness.Result(0, "[]\n", "")


@pytest.mark.parametrize("value", spellings(["1", "on", "true", "yes"]))
def test_on(value):
    assert start(UOPLIFT=value) == harness.Result(0, "True\n", "")


def test_another_value_gets_one_line_and_loads_no_library():
    result = start(UOPLIFT="may\nbe")
    assert result.stdout == "None\n"
    (message,) = result.stderr.splitlines()
    assert "UOPLIFT='may\\nbe'" in message


def test_every_option_is_a_variable():
    variables = {f"UOPLIFT_{name.upper()}": default for name, default, _ in _native.options()}
    assert start(UOPLIFT="1", **variables) == harness.Result(0, "True\n", "")


def test_variables_reach_the_jit(tmp_path):
    source = "import os\nfor i in range(5000): pass\nprint(os.environ.get('UOPLIFT_STATS_JSON'))"
    result = start(source, cwd=tmp_path, UOPLIFT="1", UOPLIFT_EAGER="Yes", UOPLIFT_STATS_JSON="stats.json")
    assert result == harness.Result(0, "None\n", "")
    assert harness.regions_run(json.loads((tmp_path / "stats.json").read_text()), file="<string>")


@pytest.mark.parametrize(
    ("variables", "state", "named"),
    [
        ({"UOPLIFT_LOOP_THRESHOLD": "many"}, "False", "loop_threshold"),
        ({"UOPLIFT_NONSENSE": "1"}, "True", "UOPLIFT_NONSENSE"),
        ({"PYTHON_JIT": "1"}, "False", "PYTHON_JIT"),
    ],
)
def test_trouble_gets_one_line_and_the_program_runs(variables, state, named):
    result = start(UOPLIFT="1", **variables)
    assert (result.status, result.stdout) == (0, state + "\n")
    (message,) = result.stderr.splitlines()
    assert named in message


def test_other_modules_are_not_taken_for_the_launcher(tmp_path):
    (tmp_path / "program.py").write_text(STATE)
    assert harness.python("-m", "program", "-m", "uoplift", cwd=tmp_path, env={"UOPLIFT": "1"}).stdout == "True\n"


def test_a_subinterpreter_starts_quietly():
    source = "from concurrent import interpreters; i = interpreters.create(); i.exec('print(1)'); i.close()"
    assert start(source, UOPLIFT="1") == harness.Result(0, "1\n", "")


def test_start_up_imports_little():
    source = "import sys; print(*sys.modules)"
    added = set(start(source, UOPLIFT="1").stdout.split()) - set(start(source).stdout.split())
    assert {name for name in added if not name.startswith("uoplift")} <= {"atexit"}


def test_the_package_takes_over_from_a_start_without_options():
    source = (
        "import sys, uoplift\n"
        "print('uoplift._jit' in sys.modules, uoplift.is_enabled())\n"
        "with uoplift.interpreted():\n"
        "    for _ in range(3_000_000): pass\n"
        "print(uoplift.stats()['steps_recorded'])\n"
        "while not uoplift.stats()['regions_compiled']:\n"
        "    for _ in range(100_000): pass\n"
        "uoplift.disable()\n"
        "print(uoplift.is_enabled())"
    )
    result = harness.python("-c", source, env={"UOPLIFT": "1"})
    assert (result.stdout, result.stderr) == ("False True\n0\nFalse\n", "")
