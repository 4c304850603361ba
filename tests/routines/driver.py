"""Runs cases until they are hot, and prints each distinct thing that they did."""

import sys

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 150
log = []


class Noisy:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        log.append(self.name)


def describe(error):
    names = [(name, getattr(error, name)) for name in ("name", "value", "__notes__") if hasattr(error, name)]
    return type(error).__name__, str(error), names, type(getattr(error, "obj", None)).__name__, repr(error.__context__)


def check(case):
    """The case gets the number of the round. Rounds that agree modulo 4 are reported together."""
    seen = set()
    for number in range(ROUNDS):
        try:
            log.append(case(number))
        except Exception as error:
            log.append(describe(error))
        seen.add(repr((number % 4, log)))
        log.clear()
    for outcome in sorted(seen):
        print(case.__name__, outcome)
