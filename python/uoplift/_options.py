"""Turning keywords, flags and environment variables into the text that the native option table parses."""

from __future__ import annotations

import os

SWITCH = "UOPLIFT"
PREFIX = "UOPLIFT_"

# The one option that is handled on this side, because it ends in an exit handler.
STATS_JSON = "stats_json"

# Its value is a path, so a child process that starts elsewhere needs it in full.
TRACE_DIR = "trace_dir"


def variable(name: str) -> str:
    return PREFIX + name.upper()


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_text(name: str, value: object) -> str:
    """The text form of a keyword's value."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str) or (isinstance(value, int) and name != STATS_JSON):
        return str(value)
    raise ValueError(f"option {name} cannot be {value!r}")


def require_unicode(options: dict[str, str]) -> None:
    """The native table cannot take the undecodable bytes that a command line or a variable may hold."""
    for name, text in options.items():
        if any("\ud800" <= character <= "\udfff" for character in name + text):
            raise ValueError(f"option {name} cannot be {text!r}: it is not UTF-8")


def from_environment(known: list[str]) -> tuple[dict[str, str], list[str]]:
    """The options that variables set, and the variables that name no option. An empty variable counts as unset."""
    names = {variable(name): name for name in known}
    given = {key: os.environ[key] for key in os.environ if key.startswith(PREFIX) and os.environ[key]}
    return {names[key]: given[key] for key in given if key in names}, [key for key in given if key not in names]
