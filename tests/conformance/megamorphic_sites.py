"""One site that meets many types, callables and layouts dispatches correctly for each of them."""

import functools
from collections import defaultdict, deque
from fractions import Fraction

N = 24000


def make_class(k):
    def __init__(self):
        for pad in range(k % 5):
            setattr(self, f"pad{pad}", -1)
        self.value = k

    body = {"__init__": __init__, "score": lambda self: self.value * k}
    if k % 5 == 0:
        body["__slots__"] = ("value",)
    return type(f"Shape{k}", (), body)


def attributes(objects, n, period):
    total = 0
    for i in range(n):
        obj = objects[i // period % len(objects)]
        total = (total * 3 + obj.value + obj.score()) % 1000003
    return total


def doubling(values, n):
    seen = {}
    for i in range(n):
        v = values[i % len(values)]
        seen[type(v).__name__] = v + v
    return seen


def calling(functions, n):
    total = 0
    for i in range(n):
        total += functions[i % len(functions)](i % 5)
    return total


def indexing(containers, n):
    total = 0
    for i in range(n):
        c = containers[i % len(containers)]
        total += c[1] + len(c) + (1 in c)
        for item in c:
            total += item
    return total


class Adder:
    def __call__(self, x):
        return x + 9

    def method(self, x):
        return x * x


objects = [make_class(k)() for k in range(40)]
print(attributes(objects[:1], N, 1), attributes(objects, N, 1), attributes(objects, 8 * N, 4800))
print(doubling([1], N), doubling([1, 2.5, "a", b"b", (1,), [2], 1j, True, Fraction(1, 3)], N))
print(
    calling([abs], N),
    calling(
        [
            abs,
            float,
            bool,
            lambda x: -x,
            Adder(),
            Adder().method,
            (5).__add__,
            functools.partial(max, 2),
            [7, 6, 5, 4, 3].__getitem__,
        ],
        N,
    ),
)
print(
    indexing([[1, 2]], N),
    indexing([[1, 2], (3, 4), {1: 5}, b"ab", range(3), deque([8, 9]), defaultdict(int), bytearray(b"\x01\x02")], N),
)
