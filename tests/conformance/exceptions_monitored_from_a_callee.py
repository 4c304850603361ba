"""A tool that starts inside a callee hears of its exception at the interpreter's offsets, however the call was made."""

import operator
import sys

monitoring, events = sys.monitoring, []
NAMES = ("RAISE", "RERAISE", "PY_UNWIND", "EXCEPTION_HANDLED")
EVENTS = sum(getattr(monitoring.events, name) for name in NAMES)
ROUNDS = 60


def nothing():
    return 0


def start():
    monitoring.set_events(1, EVENTS)
    raise KeyError


def act_in_line(action):
    """Compiled code is left before the tool starts."""
    return action()


def act_through_c(action):
    """Compiled code gets the exception."""
    return operator.call(action)


class Descriptor:
    def __get__(self, owner, cls):
        return act(owner.action)

    def __set__(self, owner, value):
        act(owner.action)


class Subject:
    described = Descriptor()

    def __init__(self, action):
        self.action = action

    def method(self, *others):
        return act(self.action)

    def __getitem__(self, key):
        return act(self.action)

    def __iter__(self):
        yield act(self.action)

    def __enter__(self):
        pass

    @property
    def value(self):
        return act(self.action)

    @value.setter
    def value(self, value):
        act(self.action)

    __add__ = __call__ = __contains__ = __delitem__ = __exit__ = __len__ = __lt__ = __neg__ = __setitem__ = method


class Eager:
    def __init__(self, action):
        act(action)


class Hooked(Subject):
    __getattr__ = Subject.method


class Iterator(Subject):
    def __iter__(self):
        return self

    def __next__(self):
        act(self.action)
        raise StopIteration


def recursive(action, depth):
    return recursive(action, depth - 1) if depth else act(action)


def delegating(subject):
    yield from subject


STATEMENTS = [
    "subject[0] = 1",
    "subject.value = 1",
    "subject.described = 1",
    "del subject[0]",
    "subject[0]",
    "subject.value",
    "subject.described",
    "Hooked(action).absent",
    "subject + 1",
    "subject < 1",
    "-subject",
    "1 in subject",
    "not subject",
    "len(subject)",
    "subject()",
    "subject.method()",
    "act(action)",
    "act(action=action)",
    "act(*[action])",
    "operator.call(act, action)",
    "recursive(action, 5)",
    "Eager(action)",
    "Eager(action=action)",
    "with subject: pass",
    "for _ in subject: pass",
    "for _ in delegating(subject): pass",
    "for _ in Iterator(action): pass",
    "sum(act(it) for it in [action])",
]
# The exception ends the function, is caught in the loop, or ends a generator.
SHAPES = [
    "def loop(steps):\n for action in steps:\n  subject = Subject(action)\n  {}",
    "def loop(steps):\n for action in steps:\n  try:\n   subject = Subject(action)\n   {}\n  except KeyError: pass",
    "def loop(steps):\n for action in steps:\n  subject = Subject(action)\n  {}\n yield",
]
monitoring.use_tool_id(1, "test")
for name in NAMES:

    def note(code, offset, exception, name=name):
        events.append((name, code.co_name, offset))

    monitoring.register_callback(1, getattr(monitoring.events, name), note)
for first, act in enumerate((act_in_line, act_through_c)):  # noqa: B007
    for index, statement in enumerate(STATEMENTS, first):
        exec(SHAPES[index % len(SHAPES)].format(statement))
        try:
            list(loop([nothing] * ROUNDS + [start]) or ())  # noqa: F821
        except KeyError:
            pass
        monitoring.set_events(1, 0)
        print(statement, *events)
        events.clear()
