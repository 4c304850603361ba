"""Short-lived objects that escape only on a rare path come out whole: same fields, sharing and cycles."""

N = 22000


class Vec:
    def __init__(self, x, y):
        self.x = x
        self.y = y

    def plus(self, other):
        return Vec(self.x + other.x, self.y + other.y)


def accumulate(n):
    kept = []
    acc = Vec(0, 0.0)
    for i in range(n):
        acc = acc.plus(Vec(i, 0.5))
        if i >= N:
            kept.append(acc)
    return [vars(v) for v in kept], kept[-1] is acc, kept[0] is kept[1]


def shared_and_cyclic(n):
    for i in range(n):
        inner = [i, i * 0.5]
        outer = (inner, inner, Vec(inner, None))
        outer[2].y = outer
        inner[0] += 1
        if i == N:
            return outer
        outer[2].y = None


class Partial:
    def __init__(self, i):
        self.before = i + 1
        self.ratio = 10 // (N - i)
        self.after = i + 2


def half_built(n):
    try:
        for i in range(n):
            Partial(i)
    except ZeroDivisionError as e:
        return vars(e.__traceback__.tb_next.tb_frame.f_locals["self"])


def mutated_after_escape(n):
    sink = []
    total = 0
    for i in range(n):
        v = Vec(i, 1)
        bound = v.plus
        window = slice(i, i + 2)
        if i >= N:
            sink.append((bound, window))
            bound.__self__.y = 1000
        v.x = -i
        total += v.y
    return total, [(vars(b.__self__), w) for b, w in sink]


print(accumulate(N + 3))
t = shared_and_cyclic(N + 1)
print(t[0], t[0] is t[1], t[2].x is t[0], t[2].y is t)
print(half_built(N + 1))
print(mutated_after_escape(N + 2))
