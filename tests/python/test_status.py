"""`uoplift status`, on processes that the tests start."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import harness
from command import BUSY, script, uoplift

HAS_REMOTE_EXEC = hasattr(sys, "remote_exec")
needs_remote_exec = pytest.mark.skipif(not HAS_REMOTE_EXEC, reason="needs Python 3.14")

# Where Yama allows tracing only descendants, a process has to allow it.
TRACEABLE = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)\n"
POLLING = "print(flush=True)\nwhile not select.select([0], [], [], 0.01)[0]: pass\n"
BLOCKING = "print(flush=True); os.read(0, 1)\n"


@contextlib.contextmanager
def running(folder, source, **variables):
    """Gives the process once it has printed a line. Its `rest` is what it prints once its input has ended."""
    script(folder, BUSY, "busy.py")
    (folder / "tmp").mkdir()
    command = [sys.executable, "-c", f"import os, select, sys\n{TRACEABLE}{source}"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, text=True, env=harness.environment(variables), **pipes) as process:
        process.stdout.readline()
        yield process
        process.rest, errors = process.communicate(timeout=harness.TIMEOUT)
    assert (process.returncode, errors, os.listdir(folder / "tmp")) == (0, "", [])


def status(folder, *args):
    return uoplift("status", *args, env={"TMPDIR": str(folder / "tmp")})


@needs_remote_exec
def test_it_shows_what_is_compiled_and_switches_the_jit_off(tmp_path):
    source = f"import busy, uoplift; busy.work()\n{POLLING}print(uoplift.is_enabled(), os.environ['UOPLIFT'])"
    with running(tmp_path, source, UOPLIFT="1") as process:
        shown = status(tmp_path, process.pid).stdout
        assert "the JIT is on" in shown and "loop spin (busy:" in shown and "ms compiling" in shown
        reply = json.loads(status(tmp_path, "--json", "--off", process.pid).stdout)
        assert (reply["was_enabled"], reply["enabled"]) == (True, False)
        assert harness.regions_run(reply["stats"], function="spin") and reply["stats"]["memory_bytes"]
    assert process.rest == "False 0\n"


@needs_remote_exec
def test_a_process_without_the_jit_does_not_get_it(tmp_path):
    with running(tmp_path, f"{POLLING}print('uoplift' in sys.modules)") as process:
        assert "the JIT is not loaded" in status(tmp_path, process.pid).stdout
    assert process.rest == "False\n"


@needs_remote_exec
def test_a_blocked_process_is_switched_off_when_it_wakes_and_then_tidies_up(tmp_path):
    with running(tmp_path, f"import uoplift\n{BLOCKING}print(uoplift.is_enabled())", UOPLIFT="1") as process:
        while Path(f"/proc/{process.pid}/syscall").read_text().split()[1:2] != ["0x0"]:  # It reads descriptor 0.
            time.sleep(0.01)
        for flags in (["--off"], []):
            result = status(tmp_path, "--timeout", "0.05", *flags, process.pid)
            assert result.status == 7 and "will be switched off" in result.stderr
    assert process.rest == "False\n"


@needs_remote_exec
def test_a_process_that_forbids_remote_debugging_is_left_alone(tmp_path):
    with running(tmp_path, POLLING, UOPLIFT="1", PYTHON_DISABLE_REMOTE_DEBUG="1") as process:
        result = status(tmp_path, process.pid)
        assert result.status == 7 and "remote debugging" in result.stderr


def test_an_interpreter_without_remote_exec_says_so(tmp_path):
    script(tmp_path, "import sys; vars(sys).pop('remote_exec', None)", "sitecustomize.py")
    with running(tmp_path, POLLING) as process:
        result = uoplift("status", process.pid, env={"PYTHONPATH": str(tmp_path)})
    assert result.status == 7 and "Python 3.14" in result.stderr
