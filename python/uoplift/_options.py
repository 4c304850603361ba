"""Turning keywords, flags and environment variables into the text that the native option table parses."""

import os

SWITCH = "UOPLIFT"
PREFIX = "UOPLIFT_"

# These options are handled on this side, because they must work without the native module too.
STATS_JSON = "stats_json"
QUIET = "quiet"

# These tell a child process of its parent's statistics file, and of the command that observes the program.
STATS_RUN = "UOPLIFT_STATS_RUN"
OBSERVE = "UOPLIFT_OBSERVE"

# Their keywords take a list too, and their flags can be repeated.
LISTS = ("exclude", "include")

# Its value is a path, so a child process that starts elsewhere needs it in full.
TRACE_DIR = "trace_dir"


def is_switched_off() -> bool:
    """Whether the kill switch is set. An empty variable counts as unset."""
    return os.environ.get(SWITCH, "").strip().lower() in ("0", "off", "false", "no")


def as_boolean(name: str, text: str) -> bool:
    word = text.strip().lower()
    if word not in ("1", "on", "true", "yes", "", "0", "off", "false", "no"):
        raise ValueError(f"option {name} cannot be {text!r}: use true or false")
    return word in ("1", "on", "true", "yes")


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
    if name in LISTS and isinstance(value, (list, tuple, set, frozenset)) and all(isinstance(it, str) for it in value):
        return ",".join(value)
    raise ValueError(f"option {name} cannot be {value!r}")


def require_unicode(options: dict[str, str]) -> None:
    """The native table cannot take the undecodable bytes that a command line or a variable may hold."""
    for name, text in options.items():
        if any("\ud800" <= character <= "\udfff" for character in name + text):
            raise ValueError(f"option {name} cannot be {text!r}: it is not UTF-8")


def from_environment(known: list[str]) -> tuple[dict[str, str], list[str]]:
    """The options that variables set, and the variables that name no option. An empty variable counts as unset."""
    names = {variable(name): name for name in known}
    keys = [key for key in os.environ if key.startswith(PREFIX) and key not in (STATS_RUN, OBSERVE)]
    given = {key: os.environ[key] for key in keys if os.environ[key]}
    return {names[key]: given[key] for key in given if key in names}, [key for key in given if key not in names]
