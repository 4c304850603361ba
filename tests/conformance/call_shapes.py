"""Keyword, default, star and double-star calls bind the same way, and fail the same way, when hot."""

N = 21000


def target(a, b=2, /, c=3, *rest, d, e=5, **extra):
    return a, b, c, rest, d, e, extra


def strict(a, b, c=0):
    return a - b + c


def starred(fn, rows):
    out = []
    for args, kwargs in rows:
        try:
            out.append(fn(*args, **kwargs))
        except TypeError as e:
            out.append(str(e).replace("__main__.", ""))
    for result in out[N - 1 :]:
        print("   ", result)


def by_keyword(functions):
    out = []
    for fn in functions:
        try:
            out.append(fn(10, c=100, b=1))
        except TypeError as e:
            out.append(str(e))
    return out[N - 1 :]


def grabs(**options):
    options["seen"] = options.get("seen", 0) + 1
    return options


def remembers(x, memory=[]):
    memory.append(x)
    return len(memory)


def freshness(n):
    mine, total = {"seen": 1}, 0
    for i in range(n):
        total += grabs(**mine)["seen"] + grabs()["seen"] + remembers(i)
    return total, mine


class Account:
    def move(self, a, b, c):
        return a * b * c


starred(
    target,
    [((1,), {"d": 4})] * N
    + [
        ((1, 2, 3, 4, 5), {"d": 0}),
        ([1], {"d": 1, "a": 2, "b": 3}),
        ((1,), {}),
        ((1, 2, 3), {"c": 0, "d": 0}),
        (iter("xy"), {"d": 0}),
    ],
)
starred(
    strict,
    [((5, 1), {})] * N
    + [((5,), {}), ((1, 2, 3, 4), {}), ((5, 1), {"z": 0}), (7, {}), ((5,), {"".join("b"): 1}), ((5, 1), {3: 4})],
)
print(
    by_keyword(
        [strict] * N
        + [lambda a, c, b: (a, b, c), lambda *p, **k: (p, k), Account().move, Account.move, lambda a, b, /, c: 0, dict]
    )
)
print(freshness(N))
