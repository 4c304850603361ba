"""Runs the `uoplift` command, for the tests of its subcommands."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import harness

UOPLIFT = str(Path(sys.executable).with_name("uoplift"))

# A module whose function keeps a core busy. It goes by CPU time, so that it gets its samples on any machine.
BUSY = """
import time, uoplift

def spin(seconds):
    end, total = time.process_time() + seconds, 0
    while time.process_time() < end:
        for i in range(20_000):
            total += i % 7
    return total

def has_run():
    return any(region["function"] == "spin" and region["runs"] for region in uoplift.stats()["regions"])

def work(_=None):
    while uoplift.is_enabled() and not has_run():
        spin(0.02)
    spin(0.15)
"""


def uoplift(*args, cwd=None, stdin="", env=None):
    command = [UOPLIFT, *map(str, args)]
    done = subprocess.run(
        command,
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        env=harness.environment(env),
        timeout=harness.TIMEOUT,
    )
    return harness.Result(done.returncode, done.stdout, done.stderr)


def script(folder, source, name="program.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path


def explanation(*args, status=0, **how):
    """What `uoplift explain --json ARGS` prints."""
    result = uoplift("explain", "--json", *args, **how)
    assert result.status == status, result.stderr
    return json.loads(result.stdout)
