"""Hot code takes each id of `sys.monitoring` in turn, and watches one function with it."""

import sys
from collections import Counter

monitoring = sys.monitoring
EVENTS = monitoring.events.PY_START, monitoring.events.JUMP
heard = Counter()


def watched(n):
    total = 0
    for i in range(n):
        total += i
    return total


def start(tool):
    print(tool, [monitoring.get_tool(other) for other in range(6)])
    monitoring.use_tool_id(tool, "own")
    print(monitoring.get_events(tool), monitoring.get_local_events(tool, watched.__code__))
    for event in EVENTS:
        print(monitoring.register_callback(tool, event, lambda *args, event=event: heard.update([(tool, event)])))
    monitoring.set_local_events(tool, watched.__code__, sum(EVENTS))


def stop(tool):
    monitoring.set_local_events(tool, watched.__code__, 0)
    for event in EVENTS:
        monitoring.register_callback(tool, event, None)
    monitoring.free_tool_id(tool)


def main():
    total = 0
    for tool in 5, 4, 5, 3, 2, 1, 0:
        for i in range(300):
            if i == 200:
                start(tool)
            elif i == 250:
                stop(tool)
            total += watched(3)
    return total


print(main(), sorted(heard.items()))
