"""Leaving optimized code in mid-statement repeats no side effect and skips none."""

N = 21000


class Meter:
    def __init__(self):
        self.calls = 0

    def bump(self, value):
        self.calls += 1
        return value

    @property
    def reading(self):
        self.calls += 1
        return self.calls if self.calls < N else float(self.calls)


def mid_expression(values):
    m = Meter()
    total = 0
    for v in values:
        total = m.bump(1) + (m.bump(v) * m.bump(2) + total) + m.bump(0)
    return total, m.calls


def after_property(n):
    m = Meter()
    total = 0
    for _ in range(n):
        total += m.reading + 1
    return total, m.calls


def augmented(values):
    m = Meter()
    cells = [0, 0]
    for v in values:
        m.bump(cells)[m.bump(1)] += m.bump(v)
    return cells, m.calls


def nested(n):
    m = Meter()
    tails = 0
    for i in range(n):
        for j in range(i % 4 if i < N else 9):
            m.bump(j)
            if j == 6:
                break
        else:
            tails += 1
    return m.calls, tails


def consuming(values):
    stack = list(values)
    out = []
    while stack:
        out.append(stack.pop() + 1)
    return len(out), out[-5:]


VALUES = [3] * N + [2**62, 2**62, 0.5, 3, True]
print(mid_expression(VALUES))
print(after_property(N + 10))
print(augmented(VALUES))
print(nested(N + 10))
print(consuming(VALUES[::-1]))
