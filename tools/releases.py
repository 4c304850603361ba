"""Run the conformance programs under interpreters that have uoplift installed: `releases.py PYTHON PYTHON...`.

Each program must behave as it does without the JIT, and each interpreter must compile as much as the first.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

PROGRAMS = sorted((Path(__file__).resolve().parents[1] / "tests" / "conformance").glob("*.py"))
# The standard library, which is compiled too, differs a little between releases.
LEAST_SHARE = 0.98


def run(*command: str | Path) -> tuple[int, str, str]:
    environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHON_JIT": "0"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout, done.stderr


def regions_compiled(python: str, program: Path) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "stats.json")
        if run(python, "-m", "uoplift", "--eager", "--stats-json", path, program) != run(python, program):
            sys.exit(f"{program.name} behaves differently with the JIT under {python}")
        return int(json.loads(path.read_text())["regions_compiled"])


def main(pythons: list[str]) -> None:
    reference: list[int] = []
    for python in pythons:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            counts = list(pool.map(partial(regions_compiled, python), PROGRAMS))
        reference = reference or counts
        equal = sum(ours == theirs for ours, theirs in zip(counts, reference, strict=True))
        version = run(python, "--version")[1].strip()
        print(
            f"{version}: {len(counts)} programs pass, with {sum(counts)} regions; {equal} compile as many as at first"
        )
        if not all(counts) or sum(counts) < LEAST_SHARE * sum(reference):
            sys.exit(f"{version} compiles too little")


if __name__ == "__main__":
    main(sys.argv[1:])
