"""Runs programs in fresh processes, with and without the JIT. The plain interpreter is the only oracle.

Most tests need just this:

    stats = harness.compare('''
        def loop(): ...
        print(loop())
    ''')
    assert harness.regions_run(stats, function="loop")
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Only there to end a hang.
TIMEOUT = 300


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    # From `jit`; None if the process ended without running its exit handlers.
    stats: dict | None = None


def environment(extra=None):
    """Our own environment without any JIT's settings and with repeatable, buffered output, plus `extra`."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("UOPLIFT")}
    return kept | {"PYTHON_JIT": "0", "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "", "NO_COLOR": "1"} | (extra or {})


def python(*args, env=None, cwd=None, stdin=""):
    """Run `python ARGS`."""
    done = subprocess.run(
        [sys.executable, *args],
        env=environment(env),
        cwd=cwd,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        timeout=TIMEOUT,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def jit(*args, **how):
    """Run `python -m uoplift ARGS` and collect its statistics. Keywords are those of `python`."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "stats.json")
        result = python("-m", "uoplift", "--stats-json", path, *args, **how)
        if path.exists():
            result.stats = json.loads(path.read_text())
    return result


def assert_same(actual, expected):
    """A run from `jit` did what the interpreter did, without an internal fault."""
    assert actual.status == expected.status, actual.stderr
    assert actual.stdout == expected.stdout, actual.stderr
    assert actual.stderr == expected.stderr
    assert actual.stats is not None, "no statistics were written"
    assert not any(actual.stats["faults"].values()), actual.stats["faults"]


def compare(source, *, options=("--eager",), status=0, **how):
    """Run `source` as a script under both engines, assert that they agree, and return the JIT's statistics.

    `options` are the launcher's flags. `status` is what the interpreter should exit with, so that a mistake in the
    source does not pass as two equal tracebacks.
    """
    with tempfile.TemporaryDirectory() as scratch:
        script = Path(scratch, "program.py")
        script.write_text(textwrap.dedent(source), encoding="utf-8")
        expected = python(script, **how)
        assert expected.status == status, expected.stderr
        actual = jit(*options, script, **how)
    assert_same(actual, expected)
    return actual.stats


def regions_run(stats, *, file=None, function=None):
    """The regions that were entered, optionally only those of one file (by path or name) or function."""
    return [
        region
        for region in stats["regions"]
        if region["runs"] > 0
        and (file is None or str(file) in (region["file"], Path(region["file"]).name))
        and (function is None or region["function"] == function)
    ]


def operations(source, *, function, kind=r"\w+", options=()):
    """Compare as `compare` does, and return the names of the IR operations in the function's last region."""
    options = ("--eager", *options)
    assert regions_run(compare(source, options=options), function=function)
    log = jit(*options, "--log=ir", "-c", textwrap.dedent(source)).stderr
    regions = re.findall(rf"IR of region \d+, {kind} {re.escape(function)} .*?\n(.*?)\n\n", log, re.DOTALL)
    return set(re.findall(r"^  (?:v\d+: \S+ = )?([a-z_][\w.]*)", regions[-1], re.MULTILINE))
