"""What the libraries carry into a user's process, and how the installed command finds its parts."""

import os
import shutil
from pathlib import Path

import pytest

import harness
from uoplift import _cli, _native

C_LIBRARIES = harness.ROOT / "target" / "capi" / "lib"
# The command's own help, its argument parser, and its disassembler.
COMMAND_ONLY = [b"Measure and explain what the JIT does", b"clap_builder", b"cs_disasm"]


def marks_in(path):
    content = Path(path).read_bytes()
    return [mark for mark in COMMAND_ONLY if mark in content]


@pytest.mark.parametrize(
    "library", [_native.__file__, C_LIBRARIES / "libuoplift.so", C_LIBRARIES / "libuoplift.a"], ids=os.path.basename
)
def test_a_library_holds_nothing_of_the_command(library):
    assert marks_in(_cli.EXECUTABLE) == COMMAND_ONLY
    assert marks_in(library) == []


def test_the_command_uses_the_python_that_it_is_installed_in(tmp_path):
    source = "import sys, uoplift._cli; sys.exit(uoplift._cli.main())"
    program = ["-c", "import sys; print(sys.executable)"]
    result = harness.python("-c", source, "record", "-o", tmp_path, *program, env={"PATH": str(tmp_path)})
    assert result.status == 0, result.stderr
    assert result.stdout.startswith(harness.python(*program).stdout)


def test_a_missing_executable_is_named(tmp_path):
    shutil.copy(_cli.__file__, tmp_path)
    result = harness.python("-c", "import sys, _cli; sys.exit(_cli.main())", "--help", cwd=tmp_path)
    (message,) = result.stderr.splitlines()
    assert result.status == 1 and message.startswith(f"uoplift: cannot run {tmp_path / 'bin' / 'uoplift'}: ")
