"""Each float operation rounds once, in source order: no fusing, reassociation or reciprocal tricks.
math functions keep their domain errors when hot."""

import math

N = 20000


def unfused(n):
    residues = 0
    for i in range(1, n):
        a = 1.0 + i * 2.0**-30
        product = a * a
        if a * a - product != 0.0 or product - a * a != 0.0:
            residues += 1
        last = a * a + -1.0
    return residues, last.hex()


def ordered(n):
    left = right = lost = 0.0
    differs = 0
    for i in range(1, n):
        x = i * 0.1
        left = left + x + 0.3
        right = right + (x + 0.3)
        lost += (x + 1e16) - 1e16
        differs += x / 10.0 != x * 0.1
        differs += x * 3.0 * 5.0 != x * 15.0
    return left.hex(), right.hex(), lost.hex(), differs


def compensated(values):
    total = carry = 0.0
    for v in values:
        y = v - carry
        t = total + y
        carry = (t - total) - y
        total = t
    return total.hex(), carry.hex(), sum(values).hex()


def check(name, edges):
    space = {"math": math}
    exec(
        "def run(xs):\n out = []\n for x in xs:\n  try:\n"
        f"   out.append(math.{name}(x))\n"
        "  except Exception as e:\n   out.append(f'{type(e).__name__}: {e}')\n return out",
        space,
    )
    print(name, space["run"]([1.0 + i / N for i in range(N)] + edges)[N:])


print(unfused(N + 1))
print(ordered(N + 1))
print(compensated([0.1 * (i % 7) + 1e-9 for i in range(N)]))
check("sqrt", [-1.0, -0.0, math.inf, -math.inf, math.nan, 16, 10**400, "x"])
check("log", [0.0, -1.0, 1.0, math.inf, 0, None])
check("exp", [710.0, -800.0, math.inf, -math.inf, 0])
check("sin", [math.inf, -0.0, math.nan])
check("floor", [-0.5, -0.0, 1e20, -(2.0**63), math.inf, math.nan, True])
check("fabs", [-0.0, -3, -math.inf])
