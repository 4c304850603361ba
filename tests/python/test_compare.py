"""`uoplift compare`. A fault of the JIT is imitated by a program that looks at what has been compiled."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import harness
from command import script, uoplift

# It goes wrong once a division is compiled, wherever that is inlined, and only while two optimizations are on.
FAULTY = """
    import os, sys
    def innocent():
        for _ in range(50): pass
    def guilty(x):
        return x / 2.0
    def caller():
        for _ in range(50): guilty(1.0)
    innocent(), caller()
    native, off = sys.modules.get("uoplift._native"), os.environ.get("UOPLIFT_DISABLE", "").split(",")
    print("first")
    print(bool(native) and "DIVIDE" in native.stats_json() and not {"ranges", "peel"} & set(off), "\\x1b[2J")
"""


def compare(*args, status=0, **how):
    result = uoplift("compare", "--json", *args, **how)
    assert result.status == status, result.stderr
    return json.loads(result.stdout)


def test_each_run_gets_the_same_input_and_only_half_of_them_the_jit(tmp_path):
    source = """
        import sys, uoplift
        with open("log", "a") as log:
            print(uoplift.is_enabled(), len(sys.stdin.read()), file=log)
        print({"a set", "of", "some", "strings"})
    """
    env = {"PYTHONHASHSEED": "random", "UOPLIFT": "1"}
    report = compare("-n", "2", script(tmp_path, source), cwd=tmp_path, stdin="x" * 100_000, env=env)
    assert (report["output"], report["varying_lines"], report["runs"]) == ("same", 0, 2)
    ways = [False, True, False, False, True]
    assert (tmp_path / "log").read_text().splitlines() == [f"{way} 100000" for way in ways]


def test_a_grandchild_that_nobody_waits_for_is_measured_too(tmp_path):
    source = """
        import os, time, uoplift
        reader, writer = os.pipe()
        if os.fork() == 0:
            held = b"x" * (60_000_000 if uoplift.is_enabled() else 0)
            while time.process_time() < 0.1: pass
        else:
            os.close(writer), os.read(reader, 1)
    """
    report = compare("-n", "1", script(tmp_path, source))
    assert report["cpu_seconds"]["without"] > 0.1
    assert report["peak_bytes"]["with"] > 60e6 > report["peak_bytes"]["without"]
    assert report["peak_bytes"]["within_noise"] and report["peak_bytes"]["noise"] is None


def test_output_that_varies_anyway_is_no_difference():
    result = uoplift("compare", "-n", "1", "-c", "import os; print('steady'); print(os.getpid())")
    assert result.status == 0 and "the same, apart from 1 line that varied anyway" in result.stdout
    assert compare("-n", "1", "-c", "import os; print(os.getpid())")["output"] == "varies"
    source = "import uoplift; print('took', uoplift.is_enabled())"
    assert compare("-n", "1", "--ignore", "took", "-c", source)["output"] == "same"


def test_another_ending_and_a_hang_are_differences():
    source = "import time, uoplift; uoplift.is_enabled() and {}"
    assert (
        compare("-n", "1", "-c", source.format("exit(3)"), status=1)["difference"]["with"] == "it exited with status 3"
    )
    report = compare("--timeout", "0.1", "-c", source.format("time.sleep(999)"), status=1)
    assert (report["difference"]["with"], report["runs"]) == ("it did not end in time", 1)


def test_the_offered_bisection_names_the_function_to_exclude(tmp_path):
    path = script(tmp_path, FAULTY, "it's $HOME.py")
    result = uoplift("compare", "-n", "1", "-X", "eager", "-X", "include=__main__", path)
    assert result.status == 1 and "differs at line 2" in result.stdout and "\x1b" not in result.stdout

    def run_last_line(output):
        env = harness.environment({"PATH": str(Path(sys.executable).parent) + ":/usr/bin:/bin"})
        return subprocess.run(["bash", "-c", output.splitlines()[-1]], env=env, capture_output=True, text=True).stdout

    bisected = run_last_line(result.stdout)
    assert f"in guilty ({path}:" in bisected or f"in caller ({path}:" in bisected
    assert "Optimizations needed: ranges, peel." in bisected
    assert "--exclude=__main__:guilty" in shlex.split(bisected.splitlines()[-1])
    assert run_last_line(bisected).startswith("first\nFalse")


def test_the_help_says_that_the_program_runs_several_times():
    assert "The program runs several times" in uoplift("compare", "--help").stdout
