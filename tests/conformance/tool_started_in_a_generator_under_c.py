"""A tool hears of a generator's exception at the right offset in the frame below the C code that resumed it."""

import collections
import sys


def fails(is_watched):
    for item in range(3):
        yield -item
    if is_watched:
        sys.monitoring.set_events(3, sys.monitoring.events.RAISE)
    raise KeyError


def catches(is_watched):
    try:
        collections.deque(fails(is_watched))
    except KeyError:
        pass


sys.monitoring.use_tool_id(3, "offsets")
sys.monitoring.register_callback(3, sys.monitoring.events.RAISE, lambda code, offset, _: print(code.co_name, offset))
for is_watched in [False] * 100 + [True]:
    catches(is_watched)
sys.monitoring.set_events(3, 0)
