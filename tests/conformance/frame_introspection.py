"""Frames seen from a hot callee have the right chain, line numbers, locals and identity."""

import sys
import warnings

N = 21000


def snapshot(depth):
    frame, rows = sys._getframe(1), []
    for _ in range(depth):
        numbers = {k: v for k, v in frame.f_locals.items() if type(v) in (int, float)}
        rows.append((frame.f_code.co_name, frame.f_lineno, numbers))
        frame = frame.f_back
    return rows


def inner(x):
    never_read = x * 0.25
    if x >= N:
        print(snapshot(3))
    return x + 1


def outer(x):
    doubled = x * 2
    return inner(x) + doubled


def rare_look(n):
    total = 0
    for i in range(n):
        total += outer(i)
    return total


def caller_line():
    return sys._getframe(1).f_lineno


def every_time(n):
    me = sys._getframe()
    lines = same = 0
    for i in range(n):
        lines += caller_line()
        lines += 1000 * caller_line()
        lines += me.f_lineno
        same += own_frame(i).f_back is me
    return lines, same


def own_frame(x):
    frame = sys._getframe()
    x = x + 0.5
    return frame


def outliving(n):
    kept = [own_frame(i) for i in range(n)][-2:]
    return [(f.f_lineno, f.f_locals["x"]) for f in kept], kept[0] is kept[1]


def deprecated(x):
    if x == N:
        warnings.warn("late", UserWarning, stacklevel=2)


print(rare_look(N + 2))
print(every_time(N))
print(outliving(N))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for i in range(N + 1):
        deprecated(i)
print([(str(w.message), w.lineno) for w in caught])
