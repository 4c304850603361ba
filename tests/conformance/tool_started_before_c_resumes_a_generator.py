"""A profiler hears of a generator that C code resumes straight after starting it."""

import functools
import itertools
import operator
import sys


def profiles(other, events):
    """The tool starts while this code is running, so CPython brings the code up to date at once."""
    for value in range(300):
        if other and value == 299:
            steps = [functools.partial(sys.setprofile, lambda _, event, __: events.append(event))]
            events.extend(map(operator.call, steps + [functools.partial(next, other)] * 2))
            sys.setprofile(None)
        yield value


events = []
generator = profiles(None, events)
list(itertools.islice(generator, 200))
list(itertools.zip_longest(profiles(generator, events)))
print(events)
