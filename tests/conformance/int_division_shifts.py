"""Floor division, modulo, shifts and bit operations keep Python's sign rules and errors when hot."""

N = 20000
TEMPLATE = """
def run(pairs):
    out = []
    for a, b in pairs:
        try:
            out.append({})
        except (ArithmeticError, ValueError) as e:
            out.append(type(e).__name__ + ': ' + str(e))
    return out
"""
WARM = [(i * 37, i % 9 + 1) for i in range(N)]


def check(expression, edges):
    space = {}
    exec(TEMPLATE.format(expression), space)
    out = space["run"](WARM + edges)
    print(expression, "warm", out[N - 1])
    for pair, result in zip(edges, out[N:]):
        print("   ", pair, result)


DIVISIONS = [
    (7, -2),
    (-7, 2),
    (-7, -2),
    (-6, 3),
    (0, -5),
    (-1, 2**40),
    (5, 0),
    (0, 0),
    (-(2**30), -1),
    (-(2**31), -1),
    (-(2**63), -1),
    (-(2**63), 1),
    (2**63 - 1, -(2**63)),
]
for text in ("a // b", "a % b", "divmod(a, b)"):
    check(text, DIVISIONS)

SHIFTS = [(a, b) for a in (1, -1, -5, 2**30 - 1) for b in (0, 30, 33, 62, 63, 64, 65, 128)]
SHIFTS += [(1, -1), (0, -1), (0, 2**70)]
check("a << b", SHIFTS)
check("a >> b", SHIFTS + [(-9, 2**70), (2**63, 63)])

SIGNED = [(v, 0) for v in (-1, -7, -8, -9, -(2**30), -(2**31) - 1, -(2**63), 2**63, 2**64 + 5)]
check("(a // 8, a % 8, a // -4, a % -4, a // 7, a % 7, a // -1, a % 1)", SIGNED)
check("(a & 0xFFFFFFFFFFFFFFFF, a & -8, a | 2**63, a ^ -1, (a << 40) >> 40)", SIGNED)
check("(a & b, a | b, a ^ b)", [(-1, 2**64), (-(2**63), 2**63), (-5, 3), (2**30, -(2**30))])
