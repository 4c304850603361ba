"""The option `stats_json`: which file and which run a process keeps its figures in."""

from __future__ import annotations

import os

from uoplift import _jit, _options

# What this process has been keeping them in.
_kept: str | None = None


def resolve(path: str) -> str:
    """`path` made independent of the working directory. A mistake shows now, not after a long run."""
    # Such a path means that the file's name was left out, and a script must not be overwritten for that.
    if path.startswith("-") or path.endswith((".py", ".pyc", ".pyw", ".pyz")):
        raise ValueError(f"option {_options.STATS_JSON} needs the name of a JSON file, not {path!r}")
    try:
        resolved = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    except OSError as error:
        raise ValueError(f"option {_options.STATS_JSON}: cannot resolve {path!r}: {error.strerror}") from None
    if os.path.isdir(resolved) or not os.path.isdir(os.path.dirname(resolved)):
        raise ValueError(f"option {_options.STATS_JSON}: {path!r} is not a file in an existing directory")
    return resolved


def _birth(pid: str) -> str | None:
    """When a live process started, which tells it from an earlier one with the same pid."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, *fields = file.read().rpartition(b")")[2].decode().split()
    except (OSError, ValueError):
        return None
    return None if state == "Z" else fields[18]


def _run_in_progress(path: str) -> str | None:
    """The run that the file belongs to, if its first process is still there.

    A health check or a shell in a server's container has the same variables, and must not take the server's file.
    """
    try:
        if not os.path.isfile(path) or path.startswith(("/dev/std", "/dev/fd/", "/proc/")):
            return None
        with open(path, encoding="utf-8") as file:
            run = file.read().partition('"run":"')[2].partition('"')[0]
        pid, birth, _ = run.split("-")
    except (OSError, ValueError):
        return None
    return run if pid.isdecimal() and int(pid) != os.getpid() and _birth(pid) == birth else None


def keep(path: str, attached: bool) -> None:
    """Begin a run in `path`, or join the one that is under way there. Without a path, join that of a parent."""
    global _kept
    run, _, inherited = os.environ.get(_options.STATS_RUN, "").partition(":")
    is_first = False
    if path not in ("", inherited):
        other = _run_in_progress(path)
        run, is_first = other or f"{os.getpid()}-{_birth('self')}-{os.urandom(4).hex()}", not other
        os.environ[_options.STATS_RUN] = f"{run}:{path}"
    # Each child would otherwise begin a run of its own.
    os.environ.pop(_options.variable(_options.STATS_JSON), None)
    if attached and _kept != os.environ[_options.STATS_RUN]:
        _kept = os.environ[_options.STATS_RUN]
        _jit.follow_forks()
        _jit.load().keep_stats(path or inherited, run, is_first)
    elif is_first:
        _write_once(path, run)


def _write_once(path: str, run: str) -> None:
    """Without the JIT, the figures can no longer change."""
    try:
        with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(f'{_jit.stats_json().removesuffix("}")}, "run": "{run}", "processes": []}}', file=file)
    except OSError as error:
        _jit.say(f"cannot write {path}: {error.strerror}")
