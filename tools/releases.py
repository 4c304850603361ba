"""Run the test programs under Pythons that have uoplift: `releases.py [--OPTION=VALUE...] [FOLDER...] PYTHON...`.

In each way of attaching that an interpreter has, every program must behave as it does without the JIT, and most must
run compiled code of their own. The options are uoplift's. A folder is one of those in tests/, such as `conformance`.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
FOLDERS = ("assumptions", "conformance", "generators", "regressions", "routines", "uops")
NEED_NUMPY = ("ndarrays.py", "flags_after_scalars.py")
# The series whose plain interpreter cannot run a program.
UNFIT = {
    "lazy_imports.py": ("3.13", "3.14"),
    "slots_after_the_items_of_a_tuple.py": ("3.13", "3.14"),
    "objects.py": ("3.14",),
}
# The plain interpreter crashes on these before 3.13.12. A crash on any other program is a failure.
CRASH_EARLY_RELEASES = ("classes.py",)
LEAST_SHARE = 0.9
OPTIONS = [word for word in sys.argv[1:] if word.startswith("--")]
CHOSEN = [word for word in sys.argv[1:] if word in FOLDERS] or FOLDERS


def run(*command: str | Path) -> tuple[int, str, str]:
    environment = os.environ | {"PYTHONHASHSEED": "0", "PYTHON_JIT": "0", "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    return done.returncode, done.stdout, done.stderr


def runs_own_code(python: str, ways: list[str], program: Path) -> list[bool | None] | None:
    """For each way: whether the program ran a region of its own, or None if it behaved differently."""
    expected, answers = run(python, program), list[bool | None]()
    if program.name in CRASH_EARLY_RELEASES and expected[0] == -signal.SIGSEGV:
        print(f"{program.name} is skipped, since it crashes the plain interpreter")
        return None
    for way in ways:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "stats.json")
            actual = run(python, "-m", "uoplift", "--eager", *OPTIONS, f"--attach={way}", "--stats-json", path, program)
            if actual != expected or expected[0]:
                print(f"{program.name} behaves differently by {way}, or fails: {actual[2][-300:]}")
                answers.append(None)
            else:
                regions = json.loads(path.read_text())["regions"]
                answers.append(any(each["runs"] and each["file"] in (str(program), "<string>") for each in regions))
    return answers


def check(python: str) -> bool:
    version = run(python, "--version")[1].split()[1]
    skipped = ["driver.py", *(name for name, series in UNFIT.items() if version.rpartition(".")[0] in series)]
    if run(python, "-c", "import numpy")[0]:
        skipped += NEED_NUMPY
    programs = [path for folder in CHOSEN for path in sorted(TESTS.glob(f"{folder}/*.py")) if path.name not in skipped]
    has_executors = run(python, "-c", "import sys, uoplift; sys.exit(not uoplift.enable(attach='executors'))")[0] == 0
    ways = ["executors"] * has_executors + ["monitoring"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        columns = list(zip(*filter(None, pool.map(partial(runs_own_code, python, ways), programs)), strict=True))
    for way, answers in zip(ways, columns, strict=True):
        agreeing = len(answers) - answers.count(None)
        print(
            f"{version} by {way}: {agreeing} of {len(answers)} programs agree, {answers.count(True)} run compiled code"
        )
    return all(None not in answers and answers.count(True) >= LEAST_SHARE * len(answers) for answers in columns)


if __name__ == "__main__":
    sys.exit(not all([check(python) for python in sys.argv[1:] if python not in (*OPTIONS, *FOLDERS)]))
