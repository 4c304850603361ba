"""Runs a program with and without the JIT, and says how the two runs differ."""

import json
import marshal
import os
import re
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from types import TracebackType
from typing import IO, Any, Self

from tools.difftest.laps import FILENAME
from tools.difftest.modes import ROOT, Mode
from tools.difftest.rules import LIBRARIES

LEAK_ALLOWANCE = 85
"""Blocks that the JIT may leave beyond the interpreter's. It keeps some names and objects
for good, which comes to at least 10. A leak in a hot loop leaves one for each round."""

_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
_PANIC = re.compile(r"panicked at (\S+):\d+:\n(.*)")


@dataclass(frozen=True)
class Setting:
    """What a server is started with."""

    allocator: str
    libraries: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str
    stats: dict[str, Any]
    blocks_left: int
    laps: dict[int, int]


@dataclass(frozen=True)
class Failure:
    signature: str
    """Equal for failures that probably have one cause. Shrinking keeps it."""
    detail: str


def clean_environment() -> dict[str, str]:
    """This process's environment with no JIT switched on and with repeatable hashes."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("UOPLIFT")}
    return kept | {"PYTHON_JIT": "0", "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "", "NO_COLOR": "1"}


def compile_program(source: str) -> bytes:
    with warnings.catch_warnings(action="ignore"):
        return marshal.dumps(compile(source, FILENAME, "exec", dont_inherit=True))


class Runner:
    """Owns one fork server for each environment that a mode asks for, and each set of libraries that a program does."""

    def __init__(self, environment: Mapping[str, str] = {}) -> None:
        self._environment = clean_environment() | dict(environment)
        self._servers: dict[Setting, subprocess.Popen[bytes]] = {}
        self._files = [tempfile.TemporaryFile(buffering=0) for _ in ("stdout", "stderr", "report")]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        for server in self._servers.values():
            server.communicate()
        for file in self._files:
            file.close()

    def both(self, source: str, mode: Mode) -> tuple[Outcome, Outcome] | None:
        """The outcomes without and with the JIT. A program that fails by itself shows nothing."""
        code, options = compile_program(source), dict(mode.options)
        setting = Setting(mode.allocator, tuple(name for name in LIBRARIES if f"import {name}" in source))
        actual = self._run(setting, options, None, code) if mode.waits else None
        expected = self._run(setting, None, actual.laps if actual else {}, code)
        return None if expected.status else (expected, actual or self._run(setting, options, None, code))

    def check(self, source: str, mode: Mode) -> Failure | None:
        """How the JIT gets this program wrong."""
        outcomes = self.both(source, mode)
        return outcomes and compare(*outcomes)

    def _run(
        self, setting: Setting, options: dict[str, str] | None, laps: dict[int, int] | None, code: bytes
    ) -> Outcome:
        if setting not in self._servers:
            descriptors = [file.fileno() for file in self._files]
            self._servers[setting] = subprocess.Popen(
                [sys.executable, "-m", "tools.difftest.server", *map(str, descriptors), *setting.libraries],
                cwd=ROOT,
                pass_fds=descriptors,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=self._environment | {"PYTHONMALLOC": setting.allocator, "OPENBLAS_NUM_THREADS": "1"},
            )
        server = self._servers[setting]
        assert server.stdin and server.stdout
        request = marshal.dumps((options, laps, code))
        server.stdin.write(len(request).to_bytes(8) + request)
        server.stdin.flush()
        status = int(server.stdout.readline())
        stdout, stderr, report = map(_drain, self._files)
        stats, blocks_left, made = marshal.loads(report) if report else ("{}", 0, {})
        return Outcome(status, _readable(stdout), _readable(stderr), json.loads(stats), blocks_left, made)


def _drain(file: IO[bytes]) -> bytes:
    file.seek(0)
    content = file.read()
    file.seek(0)
    file.truncate()
    return content


def _readable(output: bytes) -> str:
    return _ADDRESS.sub("0x…", output.decode(errors="replace"))


def compare(expected: Outcome, actual: Outcome) -> Failure | None:
    if actual.status in (-signal.SIGPROF, -signal.SIGALRM):
        return Failure("hang", "")
    if actual.status != expected.status or actual.stderr != expected.stderr:
        return Failure(f"{_ending(actual.status)}: {_gist(actual.stderr)}".rstrip(": "), actual.stderr[:2000])
    if faults := sorted(stage for stage, count in actual.stats.get("faults", {}).items() if count):
        return Failure(f"fault in {', '.join(faults)}", "")
    if actual.stdout != expected.stdout:
        return Failure("wrong output", first_difference(expected.stdout, actual.stdout))
    if (leaked := actual.blocks_left - expected.blocks_left) > LEAK_ALLOWANCE:
        return Failure("leak", f"{leaked} more blocks are left than without the JIT")
    return None


def first_difference(expected: str, actual: str) -> str:
    pairs = enumerate(zip_longest(expected.split("\n"), actual.split("\n"), fillvalue="(nothing)"), 1)
    return next((f"line {n}\ninterpreter: {a[:300]}\nJIT:         {b[:300]}" for n, (a, b) in pairs if a != b), "")


def _ending(status: int) -> str:
    return signal.Signals(-status).name if status < 0 else f"status {status}"


def _gist(stderr: str) -> str:
    """The first message, without the numbers that vary from program to program."""
    if panic := _PANIC.search(stderr):
        return f"{panic[1]} {re.sub(r'\d+', 'N', panic[2])[:80]}"
    return re.sub(r"\d+", "N", stderr.strip().partition("\n")[0])[:110]
