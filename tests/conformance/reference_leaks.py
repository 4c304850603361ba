"""Hot code neither gains nor loses references, on normal paths, side exits and error paths alike."""

import gc
import sys

N = 20000


class Holder:
    def method(self, a, b=None):
        return a


def moves(s, i):
    h = Holder()
    h.item = a = b = s
    a, b = b, [s, (s, s), {1: s}]
    return h.method(a, b=s)


def branches(s, i):
    pair = (s, i * 1.5)
    if i % 3 == 0:
        return pair[0]
    if i % 7 == 0:
        return str(s)
    return s if i % 1001 else pair


def failures(s, i):
    try:
        [0][i & 1] = s
        Holder().method(s, (s, 1 // (i % 3)))
        a, b = (s, s, s)
    except (IndexError, ZeroDivisionError, ValueError):  # fmt: skip
        return s


def produce(s):
    yield [s, (yield s)]


def generators(s, i):
    g = produce(s)
    next(g)
    if i & 1:
        g.send(s)
    return (lambda: s)()


def measure(fn, s):
    space = {"fn": fn}
    exec("def loop(s, n):\n for i in range(n):\n  fn(s, i)", space)
    space["loop"](type(s)() if isinstance(s, Holder) else s[:-1] + "?", N)
    gc.collect()
    refs, blocks = sys.getrefcount(s), sys.getallocatedblocks()
    space["loop"](s, 2 * N)
    gc.collect()
    drift = sys.getrefcount(s) - refs
    print(fn.__name__, type(s).__name__, drift, sys.getallocatedblocks() - blocks < 3000)


for fn in (moves, branches, failures, generators):
    measure(fn, Holder())
    measure(fn, "-".join(["not", "interned"]))
