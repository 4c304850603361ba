"""Runs CPython's own regression tests with and without the JIT, and compares the outcomes test by test."""

import json
import os
import subprocess
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from tools.difftest import suites
from tools.difftest.modes import ROOT, Mode
from tools.difftest.runner import clean_environment
from tools.difftest.suites import ENDING, Run

_LISTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
GROUPS: dict[str, list[str]] = {group: names.split() for group, names in _LISTS["modules"].items()}
MAY_DIFFER: list[str] = [pattern for patterns in _LISTS["may-differ"].values() for pattern in patterns]
OUTPUT = ROOT / "target" / "difftest" / "cpython"
HANG_SECONDS = 900


def run(python: Path, module: str, mode: Mode | None, extra_path: Sequence[Path] = ()) -> Run:
    """One module's tests, without the JIT if `mode` is None. After a crash, a new process runs the rest."""
    start, outcomes, done, regions, faults = time.monotonic(), dict[str, str](), 0, 0, 0
    search_path = os.pathsep.join(map(str, [*extra_path, ROOT / "python"]))
    environment = clean_environment() | {"PYTHONPATH": search_path, "PYTHONDONTWRITEBYTECODE": ""}
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with open(OUTPUT / f"{module}.{mode.name if mode else 'plain'}.log", "w") as log:
        while True:
            with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as directory:
                journal, stats_path = Path(scratch, "journal"), Path(scratch, "stats.json")
                journal.touch()
                launcher = ["-m", "uoplift", *mode.flags(), f"--stats-json={stats_path}"] if mode else []
                script = [str(Path(__file__).with_name("regrtest.py")), module, str(journal), str(done)]
                try:
                    status: int | str = subprocess.run(
                        [python, "-P", *launcher, *script],
                        cwd=directory,
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        timeout=HANG_SECONDS,
                    ).returncode
                except subprocess.TimeoutExpired:
                    status = "timeout"
                lines = [json.loads(line) for line in journal.read_text().splitlines()]
                stats = json.loads(stats_path.read_text()) if stats_path.exists() else {}
            outcomes |= {test: outcome for test, outcome, _ in lines}
            regions += stats.get("regions_compiled", 0)
            faults += sum(stats.get("faults", {}).values())
            if not lines or lines[-1][1] != "crashed" or lines[-1][2] <= done:
                break
            done = lines[-1][2]
    if status != 0:
        outcomes[ENDING] = f"ended with status {status}"
    return Run(outcomes, regions, faults, time.monotonic() - start)


def differences(expected: Run, actual: Run) -> list[str]:
    """A test that looks at what the contract lets differ may pass or fail, but not crash."""
    excused = {
        test: expected.outcomes[test]
        for test, outcome in actual.outcomes.items()
        if outcome != "crashed" and test in expected.outcomes
        if any(fnmatchcase(test, f"test.{pattern}") for pattern in MAY_DIFFER)
    }
    return suites.differences(expected, replace(actual, outcomes=actual.outcomes | excused))


def modules_of(python: Path, group: str) -> list[str]:
    """Those of a group that this interpreter's series has. A name may end in that of a class."""
    asked = subprocess.check_output([python, "-c", "import test; print(*test.__path__)"], text=True)
    paths = {name: Path(asked.strip(), *filter(str.islower, name.split("."))) for name in GROUPS[group]}
    absent = [name for name, path in paths.items() if not path.exists() and not path.with_suffix(".py").exists()]
    if absent:
        print("This Python has no", *absent, flush=True)
    return [name for name in paths if name not in absent]


def check(python: Path, names: Sequence[str], modes: Sequence[Mode]) -> bool:
    """Print how some modules or groups of them fare, and return whether every mode agrees with the interpreter."""
    version = subprocess.run([python, "-VV"], check=True, capture_output=True, text=True).stdout.strip()
    print(version, flush=True)
    outcomes, found, regions, seconds = Counter[str](), Counter[str](), Counter[str](), Counter[str]()
    for module in [module for name in names for module in (modules_of(python, name) if name in GROUPS else [name])]:
        expected = suites.kept(OUTPUT / f"{module}.json", [str(python), version], run, python, module, None)
        outcomes.update(expected.outcomes.values())
        print(f"{module}: {expected.summary()}", flush=True)
        for mode in modes:
            actual = run(python, module, mode)
            lines = differences(expected, actual)
            if "passed" not in expected.outcomes.values():
                lines.append("no test passes without the JIT")
            for line in lines:
                print(f"  {mode.name}: {line}", flush=True)
            found[mode.name] += len(lines)
            regions[mode.name] += actual.regions
            seconds[mode.name] += round(actual.seconds)
    print(f"{outcomes['passed']} tests pass without the JIT. What they printed is in {OUTPUT}.")
    for name in found:
        print(f"  {name}: {found[name]} differences, {regions[name]} regions, {seconds[name]} s")
    return not found.total()
