"""Find the functions of the library that a program runs, by a breakpoint on each that is removed once it is hit."""

import ctypes
import functools
import os
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

TRACE_ME, PEEK_USER, POKE_USER, CONTINUE, SET_OPTIONS = 0, 3, 6, 7, 0x4200
FOLLOW_THREADS, ANY_THREAD = 8, 0x40000000
INSTRUCTION_POINTER = 16 * struct.calcsize("P")
NO_PTRACE = 125
BREAKPOINT = b"\xcc"
# Stops the process once the library is loaded. A forked child would inherit the breakpoints, but no tracer.
SITE_CUSTOMIZE = """
import ctypes, os, signal
ctypes.CDLL({library!r})
del os.fork, os.environ["PYTHONPATH"]
signal.raise_signal(signal.SIGSTOP)
"""

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


class CannotTrace(Exception):
    pass


@functools.cache
def offsets(library: Path) -> dict[int, list[str]]:
    """Functions with the same code share an address, and a section that is named after any one of them."""
    listing = subprocess.run(["nm", "--defined-only", library], capture_output=True, text=True, check=True).stdout
    names: dict[int, list[str]] = {}
    for offset, kind, name in map(str.split, listing.splitlines()):
        if kind in "tT":
            names.setdefault(int(offset, 16), []).append(name)
    return names


def addresses(library: Path, process: int) -> dict[int, list[str]]:
    mappings = Path(f"/proc/{process}/maps").read_text().splitlines()
    base = int(next(line for line in mappings if line.endswith(library.name)).partition("-")[0], 16)
    return {base + offset: names for offset, names in offsets(library).items()}


def start_stopped(library: Path, arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "sitecustomize.py").write_text(SITE_CUSTOMIZE.format(library=str(library)))
        process = os.fork()
        if process == 0:
            if ptrace(TRACE_ME, 0, 0, 0):
                os._exit(NO_PTRACE)
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            command = [sys.executable, "-m", "uoplift", *arguments]
            os.execve(sys.executable, command, {**os.environ, "PYTHONPATH": f"{directory}:{library.parents[1]}"})
        while os.WIFSTOPPED(status := os.waitpid(process, 0)[1]):
            if os.WSTOPSIG(status) == signal.SIGSTOP:
                return process
            ptrace(CONTINUE, process, 0, 0)
    if os.waitstatus_to_exitcode(status) == NO_PTRACE:
        raise CannotTrace("ptrace is not permitted")
    raise RuntimeError(f"{library} does not load")


def functions_run(library: Path, arguments: list[str]) -> set[str]:
    """The symbols of `library` that `python -m uoplift ARGUMENTS` runs. It lies in the package that is to be used."""
    process = start_stopped(library, arguments)
    ptrace(SET_OPTIONS, process, 0, FOLLOW_THREADS)
    names, found = addresses(library, process), set[str]()
    with open(f"/proc/{process}/mem", "r+b", buffering=0) as memory:
        original = {address: os.pread(memory.fileno(), 1, address) for address in names}
        for address in names:
            os.pwrite(memory.fileno(), BREAKPOINT, address)
        ptrace(CONTINUE, process, 0, 0)
        while True:
            thread, status = os.waitpid(-1, ANY_THREAD)
            if not os.WIFSTOPPED(status):
                if thread == process:
                    return found
                continue
            stop, address = os.WSTOPSIG(status), ptrace(PEEK_USER, thread, INSTRUCTION_POINTER, 0) - 1
            if stop == signal.SIGTRAP and address in names:
                found.update(names[address])
                os.pwrite(memory.fileno(), original[address], address)
                ptrace(POKE_USER, thread, INSTRUCTION_POINTER, address)
            ptrace(CONTINUE, thread, 0, 0 if stop in (signal.SIGTRAP, signal.SIGSTOP) else stop)
