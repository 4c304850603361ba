"""A seeded slice of the fuzzer, the programs in which it has found faults, and tests of the tools themselves."""

import re
from dataclasses import replace

import pytest

import harness
from tools.difftest import mutants, suites
from tools.difftest.fuzz import fuzz
from tools.difftest.generator import generate
from tools.difftest.modes import MODES, select
from tools.difftest.runner import Outcome, Runner, compare
from tools.difftest.shrink import shrink

REGRESSIONS = sorted((harness.ROOT / "tests" / "regressions").glob("*.py"))


@pytest.fixture(scope="module")
def runner():
    with Runner() as runner:
        yield runner


@pytest.mark.parametrize(
    ("modes", "count", "share"),
    [("eager", 300, 0.9), ("stress,debug,cramped", 150, 0.8), ("switches", 150, 0.8), ("default,background", 60, 0.7)],
)
def test_generated_programs_match_the_interpreter(runner, modes, count, share):
    tally = fuzz(runner, range(count), select(modes))
    assert not tally.findings, tally.summary()
    assert tally.compiled.total() >= share * count, tally.summary()


@pytest.mark.parametrize("program", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(runner, program):
    source = program.read_text()
    expected, actual = runner.both(source, MODES[re.match(r"# mode: (\S+)", source)[1]])
    assert compare(expected, actual) is None
    assert actual.stats["steps_recorded"]


@pytest.mark.parametrize("name", mutants.MUTANTS)
def test_a_planted_bug_still_has_its_place(name):
    mutant = mutants.MUTANTS[name]
    assert f'is_planted("{name}")' in mutant.plant((harness.ROOT / mutant.file).read_text())


@pytest.mark.parametrize("mode", ["eager", "default"])
def test_a_leak_is_noticed(runner, mode):
    source = "import uoplift\nuoplift.hoard = [object() for _ in range(%d * uoplift.is_enabled())]\n"
    assert runner.check(source % 0, MODES[mode]) is None
    assert runner.check(source % 150, MODES[mode]).signature == "leak"


def test_a_seed_names_one_program():
    eager = MODES["eager"]
    assert generate(1, eager) == generate(1, eager)
    assert generate(1, eager).source != generate(2, eager).source


@pytest.mark.parametrize(
    ("change", "signature"),
    [
        ({"stdout": "2\n"}, "wrong output"),
        ({"status": -11}, "SIGSEGV"),
        ({"status": -27}, "hang"),
        ({"status": -6, "stderr": "thread panicked at src/a.rs:1:2:\nv12 is dead"}, "SIGABRT: src/a.rs:1 vN is dead"),
        ({"stats": {"faults": {"codegen": 1}}}, "fault in codegen"),
        ({"blocks_left": 200}, "leak"),
    ],
)
def test_each_kind_of_difference_is_noticed(change, signature):
    expected = Outcome(0, "1\n", "", {}, 0, {})
    assert compare(expected, expected) is None
    assert compare(expected, replace(expected, **change)).signature == signature


def test_shrinking_keeps_only_what_matters():
    source = "def unused(): pass\na = 5\nfor i in range(3):\n    if i:\n        print(a + (7 // 2) * i)\nb = 2\n"
    assert shrink(source, lambda candidate: "7 // 2" in candidate, 60) == "7 // 2\n"


def test_the_bisect_command_names_the_function(tmp_path):
    script = tmp_path / "tells.py"
    script.write_text(
        "import uoplift\n"
        "def innocent():\n    for _ in range(50): pass\n"
        "def guilty():\n    for _ in range(50): pass\n"
        "innocent(), guilty()\n"
        "from uoplift import _jit\n"
        "print('\"guilty\"' in _jit.stats_json())\n"
    )
    result = harness.python("-m", "tools.difftest", "bisect", script, cwd=harness.ROOT)
    assert result.status == 1, result.stderr
    assert f"guilty ({script}:" in result.stdout
    assert "Optimizations needed: none" in result.stdout


def test_suites_are_compared_test_by_test(tmp_path):
    (tmp_path / "test_sample.py").write_text(
        "import uoplift\ndef test_same(): pass\ndef test_tells(): assert not uoplift.is_enabled()\n"
    )
    expected, actual = (suites.run([], mode, tmp_path) for mode in (None, MODES["default"]))
    assert suites.differences(expected, actual) == [
        "test_sample.py::test_tells: passed without the JIT, failed with it"
    ]
