"""NaN, infinities, signed zero and zero divisors behave the same in hot float code as in cold code."""

N = 20000
INF = float("inf")
NAN = float("nan")
SPECIAL = [0.0, -0.0, 1.5, -2.5, INF, -INF, NAN, 5e-324, 1.7e308]
TEMPLATE = """
def run(pairs):
    out = []
    for a, b in pairs:
        try:
            out.append({})
        except ArithmeticError as e:
            out.append(type(e).__name__ + ': ' + str(e))
    return out
"""
WARM = [(i + 0.25, i % 5 + 1.5) for i in range(N)]


def check(expression, seconds=SPECIAL):
    space = {}
    exec(TEMPLATE.format(expression), space)
    out = space["run"](WARM + [(a, b) for a in SPECIAL for b in seconds])
    print(expression, out[N - 1])
    for row, a in enumerate(SPECIAL):
        start = N + row * len(seconds)
        print("   ", a, out[start : start + len(seconds)])


check("(a + b, a - b, a * b)")
check("a / b")
check("a // b")
check("a % b")
check("(min(a, b), max(a, b))")
check("(1 if a < b else 0) + (2 if not a >= b else 0) + (4 if a != b else 0) + (8 if a == b else 0)")
check("(a + 0.0, a - 0.0, 0.0 - a, -a, a * 0.0, a * 1.0, a - a, abs(a))", [0.0])
check("(a == a, a <= a, bool(a), not a, a or 'zero', a and 'nonzero')", [0.0])
check("a / a", [0.0])
