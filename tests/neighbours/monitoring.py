"""sys.monitoring gets its events from hot code: global, local to an inlined function, disabled and restarted."""

import sys
from collections import Counter

monitoring, events = sys.monitoring, sys.monitoring.events
TOOL = monitoring.PROFILER_ID
counts = Counter()


def leaf(x):
    return x + 1 if x % 3 else x


def loop(n, midway):
    total = 0
    for i in range(n):
        if i == n - 300:
            midway()
        total += leaf(i)
    return total


def listen(event, result=None):
    def callback(code, *rest):
        if code.co_name in ("leaf", "loop"):
            counts[event, code.co_name] += 1
        return result

    monitoring.register_callback(TOOL, getattr(events, event), callback)


def show(midway):
    print(loop(100_000, midway), sorted(counts.items()))
    counts.clear()


monitoring.use_tool_id(TOOL, "test")
for name in ("PY_START", "PY_RETURN", "JUMP", "BRANCH_LEFT", "CALL"):
    listen(name)
show(lambda: monitoring.set_events(TOOL, events.PY_START | events.JUMP | events.BRANCH_LEFT | events.CALL))
monitoring.set_events(TOOL, 0)
show(lambda: monitoring.set_local_events(TOOL, leaf.__code__, events.PY_RETURN))
show(lambda: None)
monitoring.set_local_events(TOOL, leaf.__code__, 0)
listen("LINE", monitoring.DISABLE)
show(lambda: monitoring.set_events(TOOL, events.LINE))
show(monitoring.restart_events)
monitoring.free_tool_id(TOOL)
show(lambda: None)
