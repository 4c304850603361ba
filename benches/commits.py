"""Build two commits, run them side by side, and say which differences exceed the noise.

    commits.py main HEAD -b nbody,richards
    commits.py HEAD~1 HEAD -g apps --rounds 8

Each commit is built by its own scripts/build, in a worktree that is kept for next time. A difference counts if every
round of one commit beats every round of the other, and the medians are at least 2% apart. Without -g or -b, it runs
the quick group.
"""

import argparse
import math
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import common
import installs
import results
import side_by_side

SMALLEST_CHANGE = 0.02
# With three rounds, chance alone would part the two commits in one comparison out of ten.
FEWEST_ROUNDS = 4


def git(repository: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", repository, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise ValueError(f"git {' '.join(arguments)}: {done.stderr.strip()}")
    return done.stdout.strip()


def resolve(repository: Path, revision: str) -> str:
    return git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def build(repository: Path, commit: str) -> Path:
    """The Python that runs this commit's uoplift."""
    worktree = installs.home() / "commits" / commit[:12]
    stamp = worktree / ".built"
    if not worktree.exists():
        # --force: git may remember a worktree whose folder has been deleted.
        git(repository, "worktree", "add", "--force", "--detach", str(worktree), commit)
    if not stamp.exists():
        print(f"building {worktree}", file=sys.stderr, flush=True)
        # PYTHON makes both commits use this very interpreter.
        environment = common.environment(PYTHON=sys.executable)
        if subprocess.run([worktree / "scripts" / "build"], env=environment, stdout=sys.stderr).returncode:
            raise ValueError(f"{commit[:12]} does not build")
        stamp.touch()
    return worktree / ".python" / "bin" / "python"


def change(old: Sequence[float], new: Sequence[float]) -> str:
    """Of a time or a size, so less is better."""
    difference = statistics.median(new) / statistics.median(old) - 1
    apart = max(new) < min(old) or max(old) < min(new)
    if not apart or abs(difference) < SMALLEST_CHANGE:
        return f"{difference:+.1%}"
    return f"**{difference:+.1%} {'better' if difference < 0 else 'worse'}**"


def markdown(rows: dict[str, side_by_side.Row], rounds: int) -> str:
    def rounds_of(chosen: list[side_by_side.Row], engine: str, metric: str) -> list[float]:
        by_round = zip(*(row["engines"][engine]["runs"] for row in chosen), strict=True)
        return [statistics.geometric_mean(run[metric] for run in runs) for runs in by_round]

    def changes(chosen: list[side_by_side.Row]) -> list[str]:
        return [change(rounds_of(chosen, "old", m), rounds_of(chosen, "new", m)) for m in results.METRIC_TITLES]

    finished, lines, notes = side_by_side.complete(rows), [], []
    for label, row in rows.items():
        errors = {name: cell["error"] for name, cell in row["engines"].items() if "error" in cell}
        notes += [f"- Failed, and left out: {label} on {name}: {error}" for name, error in errors.items()]
        if not errors:
            lines.append([label, *changes([row])])
    if finished:
        lines.append(["geometric mean", *changes(finished)])
    odds = math.comb(2 * rounds, rounds) // 2
    notes.append(f"- Bold figures exceed the noise. By chance alone, at most one figure in {odds} would.")
    return "\n".join([common.table(["new over old", "steady time", "cold time", "memory"], lines), "", *notes])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--rounds", type=int, default=5, help=f"at least {FEWEST_ROUNDS} (default 5)")
    side_by_side.add_run_options(parser)
    options = parser.parse_args()
    if options.rounds < FEWEST_ROUNDS:
        parser.error(f"telling a change from noise takes at least {FEWEST_ROUNDS} rounds")
    repository = installs.BENCHES.parent
    try:
        benches = side_by_side.select(options, "quick")
        commits = {"old": resolve(repository, options.old), "new": resolve(repository, options.new)}
        pythons = {name: str(build(repository, commit)) for name, commit in commits.items()}
        side_by_side.locate_programs([], options)
    except (OSError, ValueError, installs.InstallError) as error:
        parser.error(str(error))
    engines = [side_by_side.uoplift_engine(name, python) for name, python in pythons.items()]
    rows = side_by_side.measure(benches, engines, options)
    print(f"old is {commits['old'][:12]}, new is {commits['new'][:12]}; {common.machine()}.\n")
    print(markdown(rows, options.rounds))
    return len(side_by_side.complete(rows)) < len(rows)


if __name__ == "__main__":
    sys.exit(main())
