"""Starts the native observer in a process of an observed program, and adds what only Python can tell: entry states.

The program must find the modules that it imports as it usually would, so this imports none unless states are wanted.
"""

from __future__ import annotations

import os

from uoplift import _jit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

    from uoplift._inspect.terms import Entry

_request: str | None = None


def start(request: str) -> None:
    """`request` is `WANTED:FOLDER`, where WANTED has any of `profile`, `traces` and `states`, separated by commas."""
    global _request
    if request != _request:
        _request = request
        names, _, folder = request.partition(":")
        wanted = names.split(",")
        capture = _state_writer() if "states" in wanted else None
        _jit.follow_forks()
        _jit.load().observe(folder, "profile" in wanted, "traces" in wanted, capture)


def _state_writer() -> Callable[[str, Entry, list[CodeType]], None]:
    import json

    from uoplift._inspect.capture import Capture

    def write(path: str, entry: Entry, codes: list[CodeType]) -> None:
        try:
            state = Capture(codes).state(entry)
            with open(path + ".draft", "w", encoding="utf-8", opener=lambda it, how: os.open(it, how, 0o600)) as file:
                file.writelines(json.JSONEncoder().iterencode(state, _one_shot=True))
            os.replace(path + ".draft", path)
        except FileNotFoundError:
            pass  # This process has outlived the command that observed it.
        except Exception as error:
            _jit.say(f"a region of {codes[0].co_qualname} gets no entry state: {error!r}")

    return write
