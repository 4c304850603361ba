# mode: eager
# CPython gives back some ints of several digits as they are, and never the start of a sum.
SIZES = [2000, 2**30 - 1, 2**30, 2**40, 2**40 + 9, 2**53 + 1, 2**60, 2**61 + 1, 2**63 + 5]
VALUES = [0, *SIZES, *(-size for size in SIZES)]
for text in "a % b", "a >> (b & 1)", "divmod(a, b)[1]", "gcd(a, b)", "gcd(a, a + 0)", "sum((x for x in ()), a)":
    space = {}
    exec(f"from math import gcd\ndef f(a, b):\n result = {text}\n return result, result is a, result is b", space)
    print(text, [[*map(space["f"], VALUES, [b + 0] * len(VALUES))] for b in VALUES[1:]])
