"""Turning keywords, flags and environment variables into the text that the native option table parses."""

from __future__ import annotations

import os

SWITCH = "UOPLIFT"
PREFIX = "UOPLIFT_"

# The one option that is handled on this side, because it ends in an exit handler.
STATS_JSON = "stats_json"

# uoplift.pth repeats the words for off.
_ON = ("1", "on", "true", "yes")
_OFF = ("", "0", "off", "false", "no")


def truth(text: str) -> bool | None:
    """Whether `text` means on or off, or None if it means neither."""
    word = text.strip().lower()
    return True if word in _ON else False if word in _OFF else None


def is_boolean(default: str) -> bool:
    """Whether an option with this default is on or off."""
    return default in ("true", "false")


def variable(name: str) -> str:
    return PREFIX + name.upper()


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_text(name: str, value: object) -> str:
    """The text form of a keyword's value."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | str):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise ValueError(f"option {name} cannot be {value!r}")


def from_environment(defaults: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """The options that variables set, and the variables that name no option. An empty variable counts as unset."""
    names = {variable(name): name for name in defaults}
    given = {key: os.environ[key] for key in os.environ if key.startswith(PREFIX) and os.environ[key]}
    return {names[key]: given[key] for key in given if key in names}, [key for key in given if key not in names]


def normalized(options: dict[str, str], defaults: dict[str, str]) -> dict[str, str]:
    """`options` with each way of saying on or off reduced to `true` or `false`."""
    result = dict(options)
    for name, text in options.items():
        if is_boolean(defaults.get(name, "")) and (value := truth(text)) is not None:
            result[name] = as_text(name, value)
    return result
