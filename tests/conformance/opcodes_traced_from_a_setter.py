"""A tool that starts inside an inlined setter does not hear of the store whose setter that is."""

import sys

monitoring, events = sys.monitoring, []
ROUNDS = 150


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
    monitoring.set_local_events(1, loop.__code__, monitoring.events.INSTRUCTION | monitoring.events.LINE)  # noqa: F821


class Items:
    def __setitem__(self, key, action):
        action()

    @property
    def value(self):
        pass

    @value.setter
    def value(self, action):
        action()


class Attributes:
    def __setattr__(self, name, action):
        action()


class Descriptor:
    def __set__(self, owner, action):
        action()


class Described:
    value = Descriptor()


class Key:
    def __init__(self, action):
        self.action = action

    def __hash__(self):
        self.action()
        return 1


class Finalized:
    def __init__(self, action):
        self.action = action

    def __call__(self):
        pass

    def __del__(self):
        self.action()


def store(target, action):
    target[0] = action


STATEMENTS = [
    "items[0] = action",
    "items[0] = action; pass",
    "items[0] = Finalized(action)",
    "items.value = action",
    "items.value = Finalized(action)",
    "attributes.value = action",
    "described.value = action",
    "{}[Key(action)] = 0",
    "store(items, action)",
]
items, attributes, described = Items(), Attributes(), Described()
monitoring.use_tool_id(1, "test")
monitoring.register_callback(1, monitoring.events.INSTRUCTION, lambda code, offset: events.append(offset))
monitoring.register_callback(1, monitoring.events.LINE, lambda code, line: events.append(("line", line)))
for start in (start_tracing, start_monitoring):
    for statement in STATEMENTS:
        exec(f"def loop(actions):\n for action in actions:\n  {statement}\n  action = None")
        loop([nothing] * ROUNDS + [start, nothing])  # noqa: F821
        sys.settrace(None)
        print(start.__name__, statement, *events)
        events.clear()
