"""A lazy import is resolved at its first real use, even on a rare path of a hot loop, and never sooner."""

import importlib.abc
import importlib.util
import sys

N = 21000
SCALE = 1
events = []
BODIES = {
    "deferred_alpha": "VALUE = 10",
    "deferred_beta": "def triple(x): return 3 * x",
    "deferred_meddler": "host['SCALE'] = 0.5\nVALUE = 1",
    "deferred_broken": "raise OSError('cannot load')",
    "deferred_unused": "VALUE = 0",
}


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_loader(name, self) if name in BODIES else None

    def exec_module(self, module):
        events.append((module.__name__, progress[0]))
        module.host = globals()
        exec(BODIES[module.__name__], vars(module))


progress = [None]
sys.meta_path.insert(0, Finder())
lazy import deferred_alpha
lazy from deferred_beta import triple
lazy import deferred_meddler
lazy import deferred_broken
lazy import deferred_unused


def late_use(n):
    total = 0
    for i in range(n):
        progress[0] = i
        if i >= N:
            total += deferred_alpha.VALUE
        if i > N + 5:
            total += triple(i)
        if i < 0:
            total += deferred_unused.VALUE
    return total


def import_changes_global(n):
    total = 0
    for i in range(n):
        progress[0] = i
        total += SCALE + (deferred_meddler.VALUE if i >= N else 0) + SCALE
    return total


def failing(n):
    errors = []
    for i in range(n):
        progress[0] = i
        try:
            if i >= N:
                deferred_broken.VALUE
        except OSError as e:
            errors.append((i, str(e)))
    return errors


print(late_use(2 * N))
print(import_changes_global(N + 4))
print(failing(N + 2))
print(events, [name for name in BODIES if name in sys.modules])
