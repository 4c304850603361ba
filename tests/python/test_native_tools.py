"""Profilers name compiled code, and debuggers and `backtrace()` unwind through it."""

import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import harness

# The last round calls `probe` from regions that have called each other.
PROGRAM = """\
import ctypes, os, signal
def inner(depth, action):
    if depth:
        return inner(depth - 1, action) + 1
    action()
    return 0
def outer(actions):
    for action in actions:
        inner(3, action)
def run(probe):
    for last in (os.getpid, os.getppid, int, float, str, list, dict, set, tuple, probe):
        outer([os.getpid] * 20 + [last])
"""


def write(tmp_path, ending):
    script = tmp_path / "program.py"
    script.write_text(PROGRAM + ending)
    return script


def run_with_map(script):
    """The script prints its process's number first. Returns the rest of its output, and its perf map."""
    result = harness.jit("--eager", "--perf=map", script)
    assert result.status == 0, result.stderr
    process, *output = result.stdout.split()
    path = Path(f"/tmp/perf-{process}.map")
    lines = [line.split(" ", 2) for line in path.read_text().splitlines()]
    path.unlink()
    return output, [(range(int(start, 16), int(start, 16) + int(size, 16)), name) for start, size, name in lines]


def test_backtrace_unwinds_through_regions_that_the_perf_map_names(tmp_path):
    script = write(
        tmp_path,
        "import functools\n"
        "addresses = (ctypes.c_size_t * 200)()\n"
        "run(functools.partial(ctypes.PyDLL(None).backtrace, addresses, 200))\n"
        "main = ctypes.cast(ctypes.pythonapi.Py_RunMain, ctypes.c_void_p).value\n"
        "print(os.getpid(), main, *filter(None, addresses))\n",
    )
    output, regions = run_with_map(script)
    main, *addresses = map(int, output)
    names = [name for address in addresses for extent, name in regions if address in extent]
    assert f"py::inner:{script}:3" in names
    assert any(name.startswith("py::run:") for name in names)
    assert any(0 < address - main < 0x2000 for address in addresses[-8:])


def test_the_jitdump_has_code_and_lines(tmp_path):
    script = write(tmp_path, "run(int)\n")
    result = harness.jit("--eager", "--perf=jitdump", script, env={"JITDUMPDIR": str(tmp_path)})
    [dump] = [path.read_bytes() for path in tmp_path.glob("*/jit-*.dump")]
    magic, version, position = struct.unpack_from("<4sII", dump)
    assert (magic, version) == (b"DTiJ", 1)
    names, lines = [], set()
    while position < len(dump):
        kind, size = struct.unpack_from("<II", dump, position)
        body = dump[position + 16 : position + size]
        if kind == 0:
            name, code = body[40:].split(b"\0", 1)
            assert len(code) == struct.unpack_from("<Q", body, 24)[0]
            names.append(name.decode())
        else:
            lines.update(re.findall(rb"(?s)(.)\0{7}" + re.escape(bytes(script)), body))
        position += size
    assert position == len(dump)
    assert sum(name.startswith("py::") for name in names) == result.stats["regions_compiled"]
    assert f"py::inner:{script}:3" in names
    assert {b"\3", b"\4", b"\5"} <= lines


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_names_regions_and_unwinds_through_them(tmp_path):
    script = write(tmp_path, "run(os.abort)\n")
    commands = ["-nx", "-batch", "-ex", "run", "-ex", "backtrace"]
    done = subprocess.run(
        ["gdb", *commands, "--args", sys.executable, "-m", "uoplift", "--eager", script],
        env=harness.environment({"DEBUGINFOD_URLS": ""}),
        capture_output=True,
        text=True,
        timeout=harness.TIMEOUT,
    )
    if "ptrace" in done.stderr:
        pytest.skip("gdb may not trace processes here")
    assert re.search(r"(?s)in py::inner:.*in py::run:.*\bPy_RunMain\b", done.stdout), done.stdout + done.stderr
