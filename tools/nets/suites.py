"""Runs other projects' own tests with and without the JIT, and compares the outcomes test by test."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.nets.modes import ROOT, Mode
from tools.nets.runner import clean_environment

REQUIREMENTS = Path(__file__).with_name("suites.txt")
PACKAGES = Path(sys.prefix, "suites")
"""Apart from site-packages, so that the suites' pytest plug-ins stay out of our own tests."""
BASELINES = PACKAGES / "baselines"
ENDING = "(the process)"

# Arguments for pytest, relative to PACKAGES.
SUITES = {
    "sympy": ["sympy/core/tests", "-m", "not slow and not tooslow"],
    "networkx": ["networkx"],
    "mpmath": ["mpmath/tests"],
    "numpy": ["numpy/_core/tests", "-m", "not slow"],
    "toolz": ["toolz/tests", "toolz/sandbox"],
    "pyflakes": ["pyflakes/test"],
}
# These compare results of `sys.getrefcount`, which the contract lets differ.
COUNT_REFERENCES = {
    "numpy/_core/tests/test_dtype.py::TestRecord::test_refcount_dictionary_setting",
    "numpy/_core/tests/test_indexing.py::TestMultiIndexingAutomated::test_multidim",
    "numpy/_core/tests/test_item_selection.py::TestTake::test_refcounting",
}


@dataclass(frozen=True)
class Run:
    outcomes: dict[str, str]
    regions: int
    faults: int
    seconds: float


def install() -> None:
    stamp = PACKAGES / REQUIREMENTS.name
    if not stamp.exists() or stamp.read_text() != REQUIREMENTS.read_text():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--root-user-action=ignore"]
        subprocess.run([*pip, "--target", PACKAGES, "--requirement", REQUIREMENTS], check=True)
        shutil.rmtree(BASELINES, ignore_errors=True)
        stamp.write_text(REQUIREMENTS.read_text())


def run(arguments: Sequence[str], mode: Mode | None, directory: Path = PACKAGES) -> Run:
    """One pytest process, without the JIT if `mode` is None."""
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        journal, stats_path = Path(scratch, "journal"), Path(scratch, "stats.json")
        journal.touch()
        launcher = ["-m", "uoplift", *mode.flags(), f"--stats-json={stats_path}"] if mode else []
        pytest = [
            "-m",
            "pytest",
            "-c",
            os.devnull,
            "--rootdir=.",
            "-p",
            "no:cacheprovider",
            "--assert=plain",
            "--tb=no",
        ]
        pytest += ["-p", "tools.nets.journal", f"--journal={journal}", "--continue-on-collection-errors"]
        search_path = [os.environ.get("PYTHONPATH"), str(PACKAGES), str(ROOT)]
        done = subprocess.run(
            [sys.executable, *launcher, *pytest, *arguments],
            cwd=directory,
            env=clean_environment() | {"PYTHONPATH": os.pathsep.join(filter(None, search_path))},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        outcomes = dict(json.loads(line) for line in journal.read_text().splitlines())
        stats = json.loads(stats_path.read_text()) if stats_path.exists() else {}
    if done.returncode not in (0, 1):
        outcomes[ENDING] = f"ended with status {done.returncode}"
    faults = sum(stats.get("faults", {}).values())
    return Run(outcomes, stats.get("regions_compiled", 0), faults, time.monotonic() - start)


def baseline(name: str) -> Run:
    """A suite's run without the JIT, which is kept until the interpreter or the packages change."""
    path, key = BASELINES / f"{name}.json", [sys.version, *SUITES[name]]
    if path.exists() and (kept := json.loads(path.read_text()))["key"] == key:
        return Run(**kept["run"])
    fresh = run(SUITES[name], None)
    if ENDING not in fresh.outcomes:
        BASELINES.mkdir(exist_ok=True)
        path.write_text(json.dumps({"key": key, "run": asdict(fresh)}))
    return fresh


def differences(expected: Run, actual: Run) -> list[str]:
    lines = [
        f"{test}: {expected.outcomes.get(test, 'absent')} without the JIT, {outcome} with it"
        for test, outcome in actual.outcomes.items()
        if outcome != expected.outcomes.get(test) and test not in COUNT_REFERENCES
    ]
    if missing := expected.outcomes.keys() - actual.outcomes.keys():
        lines.append(f"{len(missing)} tests did not run with the JIT")
    if actual.faults:
        lines.append(f"{actual.faults} internal faults")
    return lines


def check(name: str, modes: Sequence[Mode]) -> bool:
    """Print how a suite fares, and return whether every mode agrees with the interpreter."""
    expected = baseline(name)
    counts = Counter(expected.outcomes.values())
    print(f"{name}: {', '.join(f'{n} {outcome}' for outcome, n in counts.most_common())} in {expected.seconds:.0f} s")
    agrees = counts["passed"] > 0
    for mode in modes:
        actual = run(SUITES[name], mode)
        found = differences(expected, actual)
        print(f"  {mode.name}: {len(found)} differences, {actual.regions} regions, {actual.seconds:.0f} s", flush=True)
        for line in found:
            print(f"    {line}")
        agrees &= not found
    return agrees
