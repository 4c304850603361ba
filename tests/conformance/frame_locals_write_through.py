"""A write through frame.f_locals, from a callee or a finalizer, changes the running frame's variable."""

import sys

N = 21000


def poke(active, name, value, depth=1):
    if active:
        sys._getframe(depth).f_locals[name] = value


def constant_local(n):
    out = []
    for i in range(n):
        k = 3
        before = k + k
        poke(i >= N, "k", "ab")
        out.append((before, k + k))
    return out[N - 1 :]


def accumulator(n):
    total = 0.0
    for i in range(n):
        total += 1.0
        poke(i == N, "total", 2**70)
        total += 1
    return total


def relay(i):
    poke(i == N, "limit", N + 7, 2)


def loop_bound():
    i, limit = 0, 10 * N
    while i < limit:
        relay(i)
        i += 1
    return i


def held_proxy(n):
    proxy = sys._getframe().f_locals
    x = total = 0
    for i in range(n):
        x = i * 2
        total += proxy["x"]
        if i >= N or i % 5000 == 4999:
            proxy["x"] = 1 if i < N else 0.25
        total += x
    return total


class Meddler:
    def __init__(self, frame):
        self.frame = frame

    def __del__(self):
        if self.frame:
            self.frame.f_locals["step"] = [7]


def from_finalizer(n):
    me, step = sys._getframe(), 1
    for i in range(n):
        m = Meddler(me if i == N else None)
        a = step * 2
        m = None
        b = step * 2
    return a, b


def operand_already_loaded(n):
    for i in range(n):
        text = [i]
        result = (text, poke(i == N, "text", None), text)
    return result


for scenario in (constant_local, accumulator, held_proxy):
    print(scenario.__name__, scenario(N + 2))
print(loop_bound(), from_finalizer(N + 1), operand_already_loaded(N + 1))
