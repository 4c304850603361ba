"""The differential fuzzer: generated programs must do with the JIT what they do without it."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tools.nets.generator import Program, generate
from tools.nets.modes import ROOT, Mode
from tools.nets.rules import FEATURES
from tools.nets.runner import FILENAME, Failure, Outcome, Runner, compare, compile_program
from tools.nets.shrink import shrink


def _nothing_fired() -> dict[str, Counter[str]]:
    """By key of `stats()`, which lists every rule but only the uops that it has seen."""
    uops = re.findall(r"^\| `(_\w+)` \|", (ROOT / "docs/uops.md").read_text(), re.MULTILINE)
    return {"uops": Counter(dict.fromkeys(uops, 0)), "rules": Counter()}


@dataclass(frozen=True)
class Finding:
    program: Program
    mode: Mode
    failure: Failure


@dataclass
class Tally:
    programs: int = 0
    compiled: int = 0
    """Programs that ran a region of their own, and not only of the prelude."""
    discarded: int = 0
    """Programs that fail or take too long in the plain interpreter."""
    findings: list[Finding] = field(default_factory=list)
    fired: dict[str, Counter[str]] = field(default_factory=_nothing_fired)

    def add(self, program: Program, mode: Mode, expected: Outcome, actual: Outcome) -> None:
        self.programs += 1
        self.compiled += any(
            region["file"] == FILENAME and region["line"] > program.prelude_lines and region["runs"]
            for region in actual.stats.get("regions", ())
        )
        for key, counts in self.fired.items():
            counts.update(actual.stats.get(key, {}))
        if failure := compare(expected, actual):
            self.findings.append(Finding(program, mode, failure))

    def by_signature(self) -> list[list[Finding]]:
        """The findings in groups, the commonest first, each with its shortest program first."""
        groups: dict[str, list[Finding]] = {}
        for finding in sorted(self.findings, key=lambda finding: len(finding.program.source)):
            groups.setdefault(finding.failure.signature, []).append(finding)
        return sorted(groups.values(), key=len, reverse=True)

    def summary(self) -> str:
        share = self.compiled / max(self.programs, 1)
        lines = [
            f"{self.programs} programs, {self.compiled} ({share:.1%}) ran a region of their own, "
            f"{len(self.findings)} failed; {self.discarded} more were discarded"
        ]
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
        program = generate(seed, mode.rounds, features)
        code = compile_program(program.source)
        expected = runner.plain(code, mode)
        if expected.status:
            tally.discarded += 1
        else:
            tally.add(program, mode, expected, runner.jit(code, mode))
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
