"""Runs the `uoplift` command, for the tests of its subcommands."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import harness

UOPLIFT = str(Path(sys.executable).with_name("uoplift"))

# A module whose function keeps a core busy. It goes by CPU time, so that it gets its samples on any machine. However
# long the JIT takes, most of `work` runs compiled, and a file of statistics shows that by the time it returns.
BUSY = """
import json, os, time, uoplift

def spin(seconds):
    end, total = time.thread_time() + seconds, 0
    while time.thread_time() < end:
        for i in range(20_000):
            total += i % 7
    return total

def spin_until(condition):
    while uoplift.is_enabled() and not condition():
        assert time.thread_time() < 100, uoplift.stats()
        spin(0.02)

def runs(stats):
    return sum(region["runs"] for region in stats["regions"] if region["function"] == "spin")

def is_saved():
    if not (path := os.environ.get("UOPLIFT_STATS_RUN", "").partition(":")[2]):
        return True
    with open(path) as file:
        return any(process["pid"] == os.getpid() and runs(process) for process in json.load(file)["processes"])

def work(_=None):
    before, start = runs(uoplift.stats()), time.thread_time()
    spin_until(lambda: runs(uoplift.stats()) > before)
    spin(max(0.2, 2 * (time.thread_time() - start)))
    spin_until(is_saved)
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
