"""Keeps new child processes off after `disable()`, and lets them on again after `enable()`."""

from __future__ import annotations

import os
import sys

from uoplift import _options

# What the variable was before `disable()` set it, if it has.
_before: list[str | None] = []


class _StayOff:
    """A fork server does not see its client's variables. But its child unpickles this, with its `Process`."""

    def __reduce__(self) -> tuple[object, ...]:
        return _arrive, ()


def _arrive() -> _StayOff:
    import uoplift

    uoplift.disable()
    return _StayOff()


def _inherited_settings() -> dict[str, object]:
    """What `multiprocessing` copies into each new `Process`."""
    module = sys.modules.get("multiprocessing.process")
    return getattr(module.current_process(), "_config", {}) if module else {}


def keep_children_off() -> None:
    if not _options.is_switched_off():
        _before[:] = [os.environ.get(_options.SWITCH)]
        os.environ[_options.SWITCH] = "0"
    if "multiprocessing.forkserver" in sys.modules:
        _inherited_settings()[__name__] = _StayOff()


def let_children_on() -> None:
    """Undo `keep_children_off`. A kill switch that somebody else has set stays."""
    _inherited_settings().pop(__name__, None)
    if _before:
        before = _before.pop()
        if os.environ.get(_options.SWITCH) != "0":
            pass  # The program has set it since.
        elif before is None:
            del os.environ[_options.SWITCH]
        else:
            os.environ[_options.SWITCH] = before
