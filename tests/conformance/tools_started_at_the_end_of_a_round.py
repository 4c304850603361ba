"""A tool that starts in the last instruction of a loop's body hears of the backward jump, and of all else just once."""

import sys

monitoring, events = sys.monitoring, []
NAMES = ("INSTRUCTION", "LINE", "JUMP", "PY_YIELD", "PY_RESUME", "PY_RETURN")
ROUNDS = 40


def tracer(frame, event, detail):
    if frame.f_code.co_name == "loop":
        events.append((event, frame.f_lasti))
    return tracer


def nothing():
    pass


def start_tracing():
    frame = sys._getframe()
    while frame.f_code.co_name != "loop":
        frame = frame.f_back
    frame.f_trace, frame.f_trace_opcodes = tracer, True
    sys.settrace(tracer)
    # Some releases look at this only while a tracer is installed.
    frame.f_trace_opcodes = True


def start_monitoring():
    monitoring.set_local_events(1, loop.__code__, sum(getattr(monitoring.events, name) for name in NAMES))  # noqa: F821


def watch_jumps():
    monitoring.set_local_events(1, loop.__code__, monitoring.events.JUMP)  # noqa: F821


class Items:
    def __setitem__(self, key, action):
        action()

    def __delitem__(self, action):
        action()


class Finalized:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        self.action()


def delegating(generator):
    return (yield from generator)


def exhaust(generator):
    return [value for value in generator]


STATEMENTS = ["items[0] = action", "del items[action]\n  continue", "value = Finalized(action); del value"]
ENDINGS = [
    ("return 1", str),
    ("raise KeyError", str),
    ("yield 1; yield 2", list),
    ("yield 1; return 2", exhaust),
    ("yield 1; yield 2", lambda generator: exhaust(delegating(generator))),
    ("raise KeyError; yield", exhaust),
]
items = Items()
monitoring.use_tool_id(1, "test")
for name in NAMES:
    monitoring.register_callback(
        1, getattr(monitoring.events, name), lambda _, *details, name=name: events.append((name, *details))
    )
for start in (start_tracing, start_monitoring, watch_jumps):
    for index, (ending, finish) in enumerate(ENDINGS * 2):
        statement = STATEMENTS[(index + index // len(ENDINGS)) % len(STATEMENTS)]
        exec(f"def loop(actions):\n for action in actions:\n  {statement}\n {ending}")
        try:
            outcome = finish(loop([nothing] * ROUNDS + [start, nothing]))  # noqa: F821
        except KeyError as error:
            outcome = repr(error)
        sys.settrace(None)
        print(start.__name__, ascii(statement), ending, outcome, *events)
        events.clear()
