"""sys.monitoring events enabled in a hot loop all fire, DISABLE is honoured, and results do not change."""

import sys

N = 21000
mon = sys.monitoring
E = mon.events
SLOT = 3
counts = {}


def pairs(x):
    yield x
    yield 1


def work(x):
    total = 0
    for v in pairs(x):
        total += v
    try:
        return total // (x % 4)
    except ZeroDivisionError:
        return 0


def loop(n, actions):
    total = 0
    for i in range(n):
        if i in actions:
            actions[i]()
        total += work(i)
    return total


def listen(name, answer=None):
    def callback(code, *details):
        if code.co_name in ("pairs", "work", "loop"):
            key = (name, code.co_name)
            counts[key] = counts.get(key, 0) + 1
        return answer

    mon.register_callback(SLOT, getattr(E, name), callback)
    return getattr(E, name)


def finish(label, total):
    mon.set_events(SLOT, 0)
    mon.set_local_events(SLOT, work.__code__, 0)
    print(label, total, sorted(counts.items()))
    counts.clear()


mon.use_tool_id(SLOT, "conformance")
for names in (
    ("PY_START", "PY_RETURN", "PY_YIELD", "PY_RESUME"),
    ("LINE", "JUMP"),
    ("BRANCH_LEFT", "BRANCH_RIGHT", "CALL") if sys.version_info >= (3, 14) else ("BRANCH", "CALL"),
    ("RAISE", "EXCEPTION_HANDLED"),
):
    mask = sum(listen(name) for name in names)
    finish("global", loop(N + 40, {N: lambda: mon.set_events(SLOT, mask)}))

mask = listen("LINE")
finish("local", loop(N + 40, {N: lambda: mon.set_local_events(SLOT, work.__code__, mask)}))
mask = listen("LINE", mon.DISABLE)
finish("disable", loop(N + 40, {0: lambda: mon.set_events(SLOT, mask), N: mon.restart_events}))
finish("off", loop(N, {}))
mon.free_tool_id(SLOT)
