# mode: eager
# A tool that starts inside an inlined callee hears the same of the exceptions that follow.
import sys

monitoring, events = sys.monitoring, []
WANTED = [monitoring.events.RAISE, monitoring.events.PY_UNWIND]
monitoring.use_tool_id(1, "test")
for event in WANTED:
    monitoring.register_callback(1, event, lambda code, offset, error: events.append((code.co_name, offset, error)))


def nothing():
    pass


def start():
    monitoring.set_events(1, sum(WANTED))


def fail(action):
    action()
    raise KeyError


def pass_on(action):
    try:
        fail(action)
    finally:
        nothing()


def catch(actions):
    for action in actions:
        try:
            pass_on(action)
        except KeyError:
            pass


def trace(frame, event, detail):
    if event == "exception":
        events.append((frame.f_code.co_name, frame.f_lasti, detail[1]))
    return trace


def start_tracing():
    sys._getframe(2).f_trace = trace
    sys.settrace(trace)


async def produce(actions):
    for action in actions:
        yield action()


async def consume(actions):
    async for _ in produce(actions):
        pass
    sys.settrace(None)


catch([nothing] * 40 + [start])
monitoring.set_events(1, 0)
next(consume([nothing] * 40 + [start_tracing]).__await__(), None)
print(*events, sep="\n")
