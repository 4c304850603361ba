"""Measures the fuzzer by planting bugs in a copy of the JIT and counting those that it finds.

All the bugs go into one build, each behind a test of an environment variable, so only one is ever live.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.difftest.fuzz import Finding, fuzz
from tools.difftest.modes import ROOT, Mode
from tools.difftest.runner import Runner

COPY = ROOT / "target" / "mutants"
VARIABLE = "PLANTED_BUG"
_SELECTOR = f"""
fn is_planted(name: &str) -> bool {{
    static NAME: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| std::env::var("{VARIABLE}").unwrap());
    *NAME == name
}}
"""


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    find: str
    wrong: str

    def plant(self, source: str) -> str:
        before, right, after = re.split("[«»]", self.find)
        if source.count(before + right + after) != 1:
            raise ValueError(f"mutants.toml is out of date: {self.file} must have one {self.find!r} for {self.name}")
        choice = f'(if crate::is_planted("{self.name}") {{ {self.wrong} }} else {{ {right} }})'
        return source.replace(before + right + after, before + choice + after)


MUTANTS = {
    name: Mutant(name, **fields)
    for name, fields in tomllib.loads(Path(__file__).with_name("mutants.toml").read_text()).items()
}


def build() -> None:
    """Leaves the package, with every bug planted, in COPY/python."""
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(ROOT, COPY, ignore=shutil.ignore_patterns(".*", "target", "__pycache__", "*.so"))
    for mutant in MUTANTS.values():
        (COPY / mutant.file).write_text(mutant.plant((COPY / mutant.file).read_text()))
    with open(COPY / "src/lib.rs", "a") as file:
        file.write(_SELECTOR)
    metadata = subprocess.check_output(["cargo", "metadata", "--format-version=1", "--no-deps"], cwd=ROOT)
    target = Path(json.loads(metadata)["target_directory"])
    subprocess.run(
        ["cargo", "rustc", "--release", "--features=python", "--lib", f"--target-dir={target}", "--", "-Awarnings"],
        cwd=COPY,
        env=os.environ | {"PYO3_PYTHON": sys.executable, "PYO3_BUILD_EXTENSION_MODULE": "1"},
        check=True,
    )
    shutil.copy(target / "release/libuoplift.so", COPY / "python/uoplift/_native.abi3.so")


def _runner(name: str) -> Runner:
    return Runner({"PYTHONPATH": str(COPY / "python"), VARIABLE: name})


def _first_finding(runner: Runner, seeds: range, modes: Sequence[Mode]) -> Finding | None:
    """A program that fails without the planted bug as well does not count."""
    while findings := fuzz(runner, seeds, modes, max_failures=1).findings:
        with _runner("none") as control:
            if control.check(findings[0].program.source, findings[0].mode) is None:
                return findings[0]
        seeds = range(findings[0].program.seed + 1, seeds.stop)
    return None


def hunt(names: Iterable[str], seeds: range, modes: Sequence[Mode]) -> bool:
    """Print the first seed that finds each bug, and return whether all were found."""
    found = []
    for name in names:
        with _runner(name) as runner:
            finding = _first_finding(runner, seeds, modes)
        found.append(finding is not None)
        verdict = f"seed {finding.program.seed}: {finding.failure.signature[:60]}" if finding else "MISSED"
        print(f"{name:34} {verdict}", flush=True)
    print(f"found {sum(found)} of {len(found)}")
    return all(found)
