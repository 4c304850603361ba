"""Pattern matching picks the same case when hot, including after the classes involved change."""

from collections import OrderedDict, deque
from collections.abc import Sequence

N = 21000


class Point:
    __match_args__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y


class Limits:
    TOP = 99


class Row:
    def __len__(self):
        return 2

    def __getitem__(self, i):
        return (8, 9)[i]


def classify(subject):
    match subject:
        case True:
            return "true"
        case 0 | 1:
            return "bit"
        case Limits.TOP:
            return "top"
        case Point(0, other):
            return "axis", other
        case Point(a, b) if a > b:
            return "below", a
        case [first, *middle, last]:
            return "sequence", first, middle, last
        case {"kind": kind, **rest}:
            return "mapping", kind, rest
        case int(v) | float(v):
            return "number", v
        case _:
            return "other"


def run(subject, change):
    out = []
    for i in range(N + 2):
        if i == N:
            change()
        try:
            out.append(classify(subject))
        except TypeError as e:
            out.append(str(e))
    print(out[N - 1 :])


print(
    [
        classify(s)
        for s in [1] * N
        + [
            True,
            1.0,
            False,
            -0.0,
            2**64,
            "ab",
            b"ab",
            (1, 2),
            deque([1, 2, 3]),
            range(4),
            [1],
            OrderedDict(kind=1, z=2),
            {},
            Point(5, 1),
        ]
    ][N:]
)
run(99, lambda: setattr(Limits, "TOP", 5))
run(Point(0, 7), lambda: setattr(Point, "__match_args__", ("y", "x")))
run(Row(), lambda: Sequence.register(Row))
p = Point(7, 0)
run(p, lambda: delattr(p, "x"))
run(Point(7, 0), lambda: setattr(Point, "__match_args__", ("x",)))
