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


def keep(path: str, attached: bool) -> None:
    """Begin a run in `path`, or join that of a parent if there is no path or it is the parent's."""
    global _kept
    run, _, inherited = os.environ.get(_options.STATS_RUN, "").partition(":")
    is_first = path not in ("", inherited)
    if is_first:
        run = os.urandom(8).hex()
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
