"""Mixed int/float comparison is exact, and int true division is correctly rounded, beyond 2**53."""

N = 20000
INF = float("inf")


def compare(a, b):
    return a == b, a != b, a < b, a <= b, a > b, b >= a


def divide(a, b):
    return a / b


def blend(a, b):
    return a + b, b - a, a * b, float(a)


def truncate(x, _):
    return int(x), round(x), x.is_integer()


def drive(fn, warm, edges):
    out = []
    for a, b in warm + edges:
        try:
            out.append(fn(a, b))
        except (ArithmeticError, ValueError) as e:
            out.append(f"{type(e).__name__}: {e}")
    print(fn.__name__, out[N - 1])
    for index, result in enumerate(out[N:]):
        print("   ", index, result)


mixed = [(i, i * 0.75) for i in range(N)]
drive(
    compare,
    mixed,
    [
        (2**53 + 1, 2.0**53),
        (2**53, 2.0**53),
        (-(2**53) - 1, -(2.0**53)),
        (2**63 - 1, 2.0**63),
        (-(2**63), -(2.0**63)),
        (2**62 + 1, 2.0**62),
        (10**400, INF),
        (10**400, 1e308),
        (0, -0.0),
        (3, INF - INF),
    ],
)
drive(
    divide,
    [(i, i % 13 + 1) for i in range(N)],
    [
        (2**53 + 1, 3),
        (2**62 + 2**9 + 1, 2**53 + 1),
        (2**63 - 1, 2**54 + 3),
        (1, 2**53 + 1),
        (0, -4),
        (10**400, 10**399),
        (10**400, 3),
        (1, 10**400),
        (-1, 10**400),
        (1, 0),
        (-(2**63), -1),
    ],
)
drive(
    blend,
    mixed,
    [
        (2**53 + 1, 1.0),
        (2**53 + 3, 0.0),
        (2**63 - 1, -1.0),
        (2**64 + 2049, 1.0),
        (10**400, 0.0),
        (0, -0.0),
        (0, INF),
        (-1, 0.0),
    ],
)
drive(
    truncate,
    [(i / 4, 0) for i in range(N)],
    [(x, 0) for x in (-0.5, -1.5, 2.5, 0.49999999999999994, 2.0**31, 2.0**63, -(2.0**63), 1e22, INF, INF - INF)],
)
