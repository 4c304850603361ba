"""A value that is overwritten through `f_locals` dies when it does in the interpreter, and no other value does."""

import gc
import operator  # noqa: F401
import sys
import weakref

ROUNDS = 30
log, kept, watchers = [], [], []


class Token:
    def __init__(self, name, content=None):
        self.name, self.content = name, content
        watchers.append(weakref.ref(self, lambda _: log.append(("gone", name, gc.collect(0) * 0))))

    def __del__(self):
        log.append(("del", self.name))


class Reviving(Token):
    def __del__(self):
        kept.append(self)


class Meddler:
    def __init__(self, is_due):
        self.is_due = is_due

    def __del__(self):
        if self.is_due:
            sys._getframe(1).f_locals["x"] = None


def suspended():
    token = Token("in a generator")
    try:
        yield
    finally:
        log.append(token.name)


def started():
    generator = suspended()
    next(generator)
    return generator


def shared():
    kept[:] = [Token("shared", [1])]
    return kept[0]


def closure(token):
    return lambda: token


def overwrite(is_due, *names):
    if is_due:
        log.clear()
        frame = sys._getframe(1)
        if len(names) > 1:
            frame.f_locals.update(dict.fromkeys(names))
        else:
            frame.f_locals[names[0]] = None
        print("   ", log, [each.content for each in kept], sys.getrefcount(frame.f_locals["other"]))


VALUES = [
    "Token('plain')",
    "Token('outer', Token('inner'))",
    "[Token(1), Token(2)]",
    "{1: Token(1), 2: Token(2)}",
    "(Token(1), (Token(2), 2**70), Token(3))",
    "(Token('twice'),) * 2",
    "(shared(), Token('alone'))",
    "Reviving('revived', [1])",
    "closure(Token('in a cell'))",
    "started()",
    "shared()",
]
BODIES = [f"x = {value}; operator.call(overwrite, is_due, 'x')" for value in VALUES] + [
    "operator.call(overwrite, is_due, 'given')",
    "x = y = Token('both'); operator.call(overwrite, is_due, 'x'); log.append(y.name)",
    "x = y = Token('both'); operator.call(overwrite, is_due, 'x', 'y')",
    "x = Token('loaded'); log.append((x, operator.call(overwrite, is_due, 'x'))[0].name)",
    "x = y = Token('both', [1]); Meddler(is_due); log.append(y.content)",
]
for body in BODIES:
    print(body)
    exec(f"def loop(steps):\n given, other = Token('given'), []\n for is_due in steps:\n  {body}\n print(log[-1:])")
    kept.clear()
    loop([False] * ROUNDS + [True])  # noqa: F821
    log.clear()
