"""The differential fuzzer: generated programs must do with the JIT what they do without it."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from tools.difftest.generator import Program, generate
from tools.difftest.laps import FILENAME
from tools.difftest.modes import Mode
from tools.difftest.rules import FEATURES
from tools.difftest.runner import Failure, Outcome, Runner, compare
from tools.difftest.shrink import shrink
from tools.uop_reference import uop_reference


def _nothing_fired() -> dict[str, Counter[str]]:
    """By key of `stats()`, which lists every rule but only the uops that it has seen."""
    uops = re.findall(r"^\| `(_\w+)` \|", uop_reference(), re.MULTILINE)
    return {"uops": Counter(dict.fromkeys(uops, 0)), "rules": Counter()}


@dataclass(frozen=True)
class Finding:
    program: Program
    mode: Mode
    failure: Failure


@dataclass
class Tally:
    programs: Counter[str] = field(default_factory=Counter)
    """By mode."""
    compiled: Counter[str] = field(default_factory=Counter)
    """Programs that ran a region of their own, and not only of the prelude."""
    discarded: int = 0
    """Programs that fail or take too long in the plain interpreter."""
    findings: list[Finding] = field(default_factory=list)
    fired: dict[str, Counter[str]] = field(default_factory=_nothing_fired)

    def add(self, program: Program, mode: Mode, expected: Outcome, actual: Outcome) -> None:
        self.programs[mode.name] += 1
        self.compiled[mode.name] += any(
            region["file"] == FILENAME and region["line"] > program.prelude_lines and region["runs"]
            for region in actual.stats.get("regions", ())
        )
        for key, counts in self.fired.items():
            counts.update(actual.stats.get(key, {}))
        if failure := compare(expected, actual):
            self.findings.append(Finding(program, mode, failure))

    def merge(self, other: Self) -> None:
        self.programs += other.programs
        self.compiled += other.compiled
        self.discarded += other.discarded
        self.findings += other.findings
        for key, counts in self.fired.items():
            counts.update(other.fired[key])

    def by_signature(self) -> list[list[Finding]]:
        """The findings in groups, the commonest first, each with its shortest program first."""
        groups: dict[str, list[Finding]] = {}
        for finding in sorted(self.findings, key=lambda finding: len(finding.program.source)):
            groups.setdefault(finding.failure.signature, []).append(finding)
        return sorted(groups.values(), key=len, reverse=True)

    def summary(self) -> str:
        def share(programs: int, compiled: int) -> str:
            return f"{programs} programs, {compiled} ({compiled / max(programs, 1):.1%}) ran a region of their own"

        total = share(self.programs.total(), self.compiled.total())
        lines = [f"{total}, {len(self.findings)} failed; {self.discarded} more were discarded"]
        if len(self.programs) > 1:
            lines += [f"  {name}: {share(n, self.compiled[name])}" for name, n in self.programs.most_common()]
        for group in self.by_signature():
            cases = ", ".join(f"{finding.program.seed} ({finding.mode.name})" for finding in group[:4])
            lines.append(f"{len(group):6} {group[0].failure.signature}\n       seeds {cases}")
        return "\n".join(lines)

    def coverage(self) -> str:
        lines = []
        for key, counts in self.fired.items():
            idle = sorted(name for name, count in counts.items() if not count)
            lines.append(f"{len(counts) - len(idle)} of {len(counts)} {key} fired; never: {' '.join(idle) or 'none'}")
        return "\n".join(lines)


def fuzz(
    runner: Runner,
    seeds: Iterable[int],
    modes: Sequence[Mode],
    *,
    features: Collection[str] = FEATURES,
    seconds: float | None = None,
    max_failures: int | None = None,
) -> Tally:
    """Run the program of each seed once. The modes take turns."""
    tally, start = Tally(), time.monotonic()
    for seed in seeds:
        if len(tally.findings) == max_failures or (seconds is not None and time.monotonic() - start > seconds):
            break
        mode = modes[seed % len(modes)]
        program = generate(seed, mode, features)
        if outcomes := runner.both(program.source, mode):
            tally.add(program, mode, *outcomes)
        else:
            tally.discarded += 1
    return tally


def _fuzz_alone(seeds: range, modes: Sequence[Mode], features: Collection[str], seconds: float | None) -> Tally:
    with Runner() as runner:
        return fuzz(runner, seeds, modes, features=features, seconds=seconds)


def fuzz_in_parallel(
    jobs: int, seeds: range, modes: Sequence[Mode], features: Collection[str], seconds: float | None
) -> Tally:
    """Give each of `jobs` processes a run of the seeds."""
    size, tally = -(-len(seeds) // jobs) or 1, Tally()
    parts = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    with ProcessPoolExecutor(jobs) as pool:
        for part in pool.map(partial(_fuzz_alone, modes=modes, features=features, seconds=seconds), parts):
            tally.merge(part)
    return tally


def save(runner: Runner, finding: Finding, directory: Path, seconds: float) -> Path:
    """Shrink a finding, and write it in the form that tests/regressions takes."""
    failure = finding.failure

    def still_fails(source: str) -> bool:
        nonlocal failure
        found = runner.check(source, finding.mode)
        if found is None or found.signature != failure.signature:
            return False
        failure = found
        return True

    source = shrink(finding.program.source, still_fails, seconds)
    notes = [f"mode: {finding.mode.name}", failure.signature, *failure.detail.splitlines()[:6]]
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"seed_{finding.program.seed}.py"
    path.write_text("".join(f"# {note}\n" for note in notes) + source)
    return path
