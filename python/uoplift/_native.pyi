"""The compiled half of the package. Private: use the functions of `uoplift`."""

from typing import NoReturn

VERSION: str

def enable(options: dict[str, str]) -> str | None:
    """Attach, or return the reason why not. Raises ValueError for a wrong option or value."""

def disable() -> None: ...
def is_enabled() -> bool: ...
def stats_json() -> str: ...
def options() -> list[tuple[str, str, str]]:
    """The name, default and help of each option."""

def before_fork() -> None: ...
def after_fork() -> None: ...
def shutdown() -> None: ...
def cli(argv: list[str]) -> int:
    """Run the `uoplift` command. `argv` starts with the command's name."""

def run_main(kind: str, target: str, argv: list[str]) -> NoReturn:
    """Run a program in place of the launcher, and end the process with its status."""

def write_stats(path: str, pid: int) -> None:
    """Write `stats_json()` to `path`, if this is process `pid`."""
