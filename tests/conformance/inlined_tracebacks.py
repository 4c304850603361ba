"""An exception from a hot callee carries every frame, with exact lines, columns and locals."""

import traceback

N = 21000


def leaf(table, k):
    scaled = k * 2
    # The operands are on two lines so that the traceback has to pick the right one.
    # fmt: off
    return (table[k % 4]
            + 100 // (N - k))
    # fmt: on


def middle(table, k):
    offset = k + 0.5
    return leaf(table, k) + offset


class Wrapper:
    def __init__(self, k):
        self.value = middle([1, 2, 3, 4], k)

    @property
    def checked(self):
        return middle([1, 2, 3, 4], self.value)

    def __getitem__(self, k):
        return middle([1, 2, 3, 4], k)


def direct(n):
    table = [1, 2, 3, 4]
    for i in range(n):
        if i == N - 1:
            table[3] = "text"
        middle(table, i)


def constructing(n):
    for i in range(n):
        Wrapper(i)


def descriptor(n):
    w = Wrapper(0)
    for w.value in range(n):
        w.checked


def generated(n):
    w = Wrapper(0)
    for _ in (w[i] for i in range(n)):
        pass


def chained(n):
    for i in range(n):
        try:
            middle((1, 2, 3, 4), i)
        except ZeroDivisionError as e:
            raise KeyError(i) from e


def report(e):
    print(type(e).__name__, e)
    for s in traceback.extract_tb(e.__traceback__):
        print("   ", s.name, s.lineno, s.end_lineno, s.colno, s.end_colno)
    for frame, _ in list(traceback.walk_tb(e.__traceback__))[1:]:
        print("   ", frame.f_lineno, {k: v for k, v in frame.f_locals.items() if type(v) in (int, float)})
    if e.__cause__:
        report(e.__cause__)


for scenario in (direct, constructing, descriptor, generated, chained):
    try:
        scenario(N + 5)
    except Exception as e:
        report(e)
