"""cProfile and sys.setprofile count every call, also of functions that compiled code had inlined."""

import cProfile
import sys
from collections import Counter


def leaf(x):
    return abs(x) + 1


def numbers(n):
    for i in range(n):
        yield leaf(i)


def loop(n, start=None):
    total = 0
    for i in numbers(n):
        if start and i == n - 500:
            start()
        total += leaf(i)
    return total


profile = cProfile.Profile()
print(loop(100_000, profile.enable))
profile.disable()
print(sorted((getattr(entry.code, "co_name", entry.code), entry.callcount) for entry in profile.getstats()))

events = Counter()
print(loop(100_000, lambda: sys.setprofile(lambda frame, event, _: events.update([(frame.f_code.co_name, event)]))))
sys.setprofile(None)
print(sorted(events.items()))
