"""The launcher's own options, its statistics file, and what it does when it cannot attach."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

import harness
import uoplift
from uoplift import _native

IS_ON = "import uoplift; print(uoplift.is_enabled())"
VARIABLES = "import os; print(sorted(it for it in os.environ.items() if 'UOPLIFT' in it[0] and 'RUN' not in it[0]))"


def launch(*words, **how):
    return harness.python("-m", "uoplift", *words, **how)


@pytest.mark.parametrize("switch", [{}, {"UOPLIFT": ""}, {"UOPLIFT": "1"}, {"UOPLIFT": "maybe"}], ids=repr)
def test_attaches_unless_the_switch_says_no(switch):
    assert launch("-c", IS_ON, env=switch) == harness.Result(0, "True\n", "")


def test_needs_no_start_up_hook():
    env = {"PYTHONPATH": str(Path(uoplift.__file__).parents[1])}
    assert harness.python("-S", "-m", "uoplift", "-c", IS_ON, env=env).stdout == "True\n"


def test_help_lists_every_option():
    result = launch("--help")
    assert result.status == 0
    for name in ["stats_json", *(name for name, _, _ in _native.options())]:
        assert "--" + name.replace("_", "-") in result.stdout


def test_version():
    manifest = tomllib.loads((harness.ROOT / "Cargo.toml").read_text())
    assert launch("--version").stdout == f"uoplift {manifest['workspace']['package']['version']}\n"


def test_every_option_is_a_flag():
    flags = [f"--{name.replace('_', '-')}={default}" for name, default, _ in _native.options()]
    assert launch(*flags, "-c", IS_ON) == harness.Result(0, "True\n", "")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "no program"),
        (["--eager", "--"], "no program"),
        (["-m"], "-m"),
        (["-c"], "-c"),
        (["--stats-json"], "--stats-json"),
        (["--stats-json", "missing/stats.json", "-c", "print(1)"], "missing/stats.json"),
        (["--stats-json=.", "-c", "print(1)"], "stats_json"),
        (["--stats-json", "script.py", "argument"], "script.py"),
        (["--stats-json", "-m", "json"], "'-m'"),
        (["--log=\udcff", "-c", "print(1)"], "option log"),
        (["-\x1b[2J", "-c", "print(1)"], "-\\x1b[2J"),
        (["-u", "-c", "print(1)"], "-u"),
        (["--nonsense", "-c", "print(1)"], "nonsense"),
        (["--eager=perhaps", "-c", "print(1)"], "eager"),
        (["--loop-threshold=many", "-c", "print(1)"], "loop_threshold"),
        (["--loop-threshold", "5", "-c", "print(1)"], "--loop-threshold=VALUE"),
    ],
)
def test_a_mistake_is_named_and_nothing_runs(tmp_path, words, named):
    result = launch(*words, cwd=tmp_path)
    assert (result.status, result.stdout) == (2, "")
    message, usage = result.stderr.splitlines()
    assert named in message
    assert usage.startswith("usage:")


@pytest.mark.parametrize(
    ("flags", "variables"), [(["--eager", "--log=events,traces,ir"], {}), ([], {"UOPLIFT_NONSENSE": "1"})], ids=repr
)
def test_messages_that_nobody_reads_do_not_end_the_program(flags, variables):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "uoplift", *flags, "-c", f"for i in range(99): pass\n{IS_ON}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=writer, env=harness.environment(variables))
    os.close(writer)
    assert (done.returncode, done.stdout) == (0, b"True\n")


def test_names_stay_text_in_the_log():
    source = "exec(compile('for i in range(99): pass', '\\x1b[2J', 'exec'))"
    log = launch("--eager", "--log=events,traces,ir", "-c", source).stderr
    assert "loop <module> (\\u{1b}[2J:1)" in log and "\x1b" not in log


def test_a_child_that_starts_elsewhere_finds_the_trace_directory(tmp_path):
    (tmp_path / "traces").mkdir()
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], cwd='traces')"
    assert launch("--trace-dir=traces", "-c", parent, IS_ON, cwd=tmp_path) == harness.Result(0, "True\n", "")


def test_a_flag_overrides_its_variable():
    result = launch("--loop-threshold=7", "-c", IS_ON, env={"UOPLIFT_LOOP_THRESHOLD": "many", "UOPLIFT": "1"})
    assert result == harness.Result(0, "True\n", "")


def test_children_get_the_switch_and_options_and_no_file_of_their_own(tmp_path):
    parent = "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]])"
    words = ["--eager", "--loop-threshold=7", "--stats-json=a.json", "-c", parent, f"{IS_ON}; {VARIABLES}"]
    result = launch(*words, cwd=tmp_path, env={"UOPLIFT_STATS_JSON": "b.json"})
    assert result.stdout == "True\n[('UOPLIFT', '1'), ('UOPLIFT_EAGER', 'true'), ('UOPLIFT_LOOP_THRESHOLD', '7')]\n"
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def test_the_file_has_the_keys_of_stats():
    result = harness.jit("-c", "import uoplift; print(*uoplift.stats())")
    assert list(result.stats) == [*result.stdout.split(), "run", "processes"]


def test_the_file_stays_where_it_was_named(tmp_path):
    source = "import builtins, os; os.mkdir('sub'); os.chdir('sub'); builtins.open = None"
    launch("--stats-json", "stats.json", "-c", source, cwd=tmp_path)
    assert "regions_compiled" in json.loads((tmp_path / "stats.json").read_text())


def test_a_file_that_cannot_be_written_keeps_the_status(tmp_path):
    (tmp_path / "out").mkdir()
    result = launch("--stats-json=out/stats.json", "-c", "import shutil; shutil.rmtree('out'); exit(3)", cwd=tmp_path)
    assert result.status == 3
    assert result.stderr.startswith("uoplift: cannot write")


@pytest.fixture(params=["other JIT", "no library"])
def declining(request, tmp_path):
    """Variables under which the JIT cannot attach."""
    if request.param == "other JIT":
        return {"PYTHON_JIT": "1"}
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(Path(uoplift.__file__).parent, tmp_path / "broken/uoplift", ignore=ignore)
    return {"PYTHONPATH": str(tmp_path / "broken")}


@pytest.mark.parametrize("switch", [{}, {"UOPLIFT": "1"}], ids=repr)
def test_declining_says_why_once_and_runs_the_program(declining, switch, tmp_path):
    program = ["-c", "import sys; print(sys.argv, sys.flags, sys.warnoptions, input()); 1 / 0", "-x"]
    flags = ["-O", "-W", "error"]
    launcher = ["-m", "uoplift", "--eager", "--loop-threshold=7", "--stats-json", tmp_path / "stats.json"]
    expected = harness.python(*flags, *program, env=declining, stdin="typed")
    result = harness.python(*flags, *launcher, *program, env=declining | switch, stdin="typed")
    reason, _, result.stderr = result.stderr.partition("\n")
    assert reason.startswith("uoplift: running without the JIT: ")
    assert result == expected
    assert json.loads((tmp_path / "stats.json").read_text())["regions_compiled"] == 0


@pytest.mark.parametrize("words", [["script.py"], ["-m", "script"], ["-c", "import script"], ["-"]], ids=" ".join)
def test_a_tool_that_runs_the_launcher_gets_control_back(tmp_path, words):
    (tmp_path / "script.py").write_text(f"{IS_ON}; import sys; print(sys.argv[1:])")
    tool = "import runpy; runpy.run_module('uoplift', run_name='__main__', alter_sys=True); print('back')"
    result = harness.python("-c", tool, *words, "x", cwd=tmp_path, stdin="import script")
    assert result == harness.Result(0, "True\n['x']\nback\n", "")


def test_the_command_is_installed():
    def run(*words):
        command = [Path(sysconfig.get_path("scripts"), "uoplift"), *words]
        return subprocess.run(command, capture_output=True, text=True, env=harness.environment())

    assert run("--help").returncode == 0
    assert "Examples:" in run().stderr
    assert run("nonsense").returncode == 2
