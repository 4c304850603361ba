"""Runs other projects' own tests with and without the JIT, and compares the outcomes test by test."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.difftest.modes import ROOT, Mode
from tools.difftest.runner import clean_environment

REQUIREMENTS = Path(__file__).with_name("suites.txt")
PACKAGES = Path(sys.prefix, "suites")
"""Apart from site-packages, so that the suites' pytest plug-ins stay out of our own tests."""
BASELINES = PACKAGES / "baselines"
SQLALCHEMY = PACKAGES / "sqlalchemy-source"
"""Its wheel has no tests. They use SQLite, in memory."""
ENDING = "(the process)"

# Arguments for pytest, relative to PACKAGES unless DIRECTORIES names another.
SUITES = {
    "sympy": ["sympy/core/tests", "-m", "not slow and not tooslow"],
    "networkx": ["networkx"],
    "mpmath": ["mpmath/tests"],
    "numpy": ["numpy/_core/tests", "-m", "not slow"],
    "toolz": ["toolz/tests", "toolz/sandbox"],
    "pyflakes": ["pyflakes/test"],
    "pandas": [
        "pandas/tests/copy_view",
        *(
            f"pandas/tests/indexing/test_{name}.py"
            for name in ("at", "chaining_and_caching", "iloc", "indexing", "loc")
        ),
        *("-m", "not slow and not network and not db", "-W", "error::pandas.errors.ChainedAssignmentError"),
    ],
    "sqlalchemy": [
        *(f"test/orm/test_{name}.py" for name in ("attributes", "collection", "unitofworkv2")),
        "test/base/test_result.py",
    ],
    "cytoolz": ["cytoolz/tests"],
}
DIRECTORIES = {"sqlalchemy": SQLALCHEMY}


@dataclass(frozen=True)
class Run:
    outcomes: dict[str, str]
    regions: int
    faults: int
    seconds: float

    def summary(self) -> str:
        counts = Counter(self.outcomes.values()).most_common()
        return f"{', '.join(f'{n} {outcome}' for outcome, n in counts)} in {self.seconds:.0f} s"


def unpack_sqlalchemy_tests() -> None:
    pinned = next(line for line in REQUIREMENTS.read_text().splitlines() if line.startswith("sqlalchemy=="))
    shutil.rmtree(SQLALCHEMY, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary=sqlalchemy"]
        subprocess.run([*pip, "--dest", scratch, pinned], check=True)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            archive.extractall(scratch)
        shutil.move(next(Path(scratch).glob("*/")), SQLALCHEMY)
    # The tests look for the package here. Only the installed one has its Cython modules compiled.
    shutil.rmtree(SQLALCHEMY / "lib/sqlalchemy")
    (SQLALCHEMY / "lib/sqlalchemy").symlink_to("../../sqlalchemy")


def install() -> None:
    stamp = PACKAGES / REQUIREMENTS.name
    if not stamp.exists() or stamp.read_text() != REQUIREMENTS.read_text():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--root-user-action=ignore"]
        subprocess.run([*pip, "--target", PACKAGES, "--requirement", REQUIREMENTS], check=True)
        unpack_sqlalchemy_tests()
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
        pytest += ["-p", "tools.difftest.journal", f"--journal={journal}", "--continue-on-collection-errors"]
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


def kept[*Arguments](path: Path, key: list[str], make: Callable[[*Arguments], Run], *arguments: *Arguments) -> Run:
    """A run without the JIT, which is kept in a file until `key` changes."""
    if path.exists() and (stored := json.loads(path.read_text()))["key"] == key:
        return Run(**stored["run"])
    fresh = make(*arguments)
    if ENDING not in fresh.outcomes:
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"key": key, "run": asdict(fresh)}))
    return fresh


def differences(expected: Run, actual: Run) -> list[str]:
    lines = [
        f"{test}: {expected.outcomes.get(test, 'absent')} without the JIT, {outcome} with it"
        for test, outcome in actual.outcomes.items()
        if outcome != expected.outcomes.get(test)
    ]
    if missing := expected.outcomes.keys() - actual.outcomes.keys():
        lines.append(f"{len(missing)} tests did not run with the JIT")
    if actual.faults:
        lines.append(f"{actual.faults} internal faults")
    return lines


def check(name: str, modes: Sequence[Mode]) -> bool:
    """Print how a suite fares, and return whether every mode agrees with the interpreter."""
    arguments, directory = SUITES[name], DIRECTORIES.get(name, PACKAGES)
    expected = kept(BASELINES / f"{name}.json", [sys.version, *arguments], run, arguments, None, directory)
    print(f"{name}: {expected.summary()}", flush=True)
    agrees = "passed" in expected.outcomes.values()
    for mode in modes:
        actual = run(arguments, mode, directory)
        found = differences(expected, actual)
        print(f"  {mode.name}: {len(found)} differences, {actual.regions} regions, {actual.seconds:.0f} s", flush=True)
        for line in found:
            print(f"    {line}")
        agrees &= not found
    return agrees
