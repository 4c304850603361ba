"""Integers stay exact when a hot computation crosses 2**30, 2**31, 2**62, 2**63 or 2**64."""

N = 20000
EDGES = [s * (2**b + d) for b in (30, 31, 32, 60, 62, 63, 64) for d in (-1, 0, 1) for s in (1, -1)]


def arithmetic(pairs):
    out = []
    for a, b in pairs:
        out.append((a + b, a - b, a * b, -a, abs(a), ~a, a < b))
    return out


def count(x, step, n):
    seen = 0
    for _ in range(n):
        x += step
        if x > 0:
            seen += 1
    return x, seen


def grow(seed, rounds):
    x = seed
    for _ in range(rounds):
        x = x * 3 + 1
    return x


def wide_intermediate(values):
    total = 0
    for v in values:
        total += (v * v * v + 7) % 1000003
    return total


def range_sum(start, stop, step):
    total = last = 0
    for last in range(start, stop, step):
        total += last
    return total, last


warm = [(i, 7 - i) for i in range(N)]
for other in (1, -1, 2**31, None):
    pairs = [(e, e if other is None else other) for e in EDGES]
    for pair, row in zip(pairs, arithmetic(warm + pairs)[N:]):
        print(pair, row)

for bits in (30, 31, 62, 63, 64):
    print("count", bits, count(2**bits - N - 50, 1, N + 100), count(N + 50 - 2**bits, -1, N + 100))

print("grow", sum(grow(i, 4) for i in range(N)))
for rounds in (19, 20, 39, 40, 41, 90):
    print(rounds, grow(1, rounds), grow(-1, rounds))

print("wide", wide_intermediate(list(range(N)) + [2**21 - 1, 2**21, -(2**21), -(2**21) - 1, 2**30 - 1]))
print("range", range_sum(0, N, 1))
for args in (
    (2**63 - 5, 2**63 - 1, 3),
    (2**63 - 3, 2**63 + 3, 1),
    (3 - 2**63, -(2**63) - 3, -2),
    (-(2**63), 2**63 - 1, 2**62),
    (2**30 - 3, 2**30 + 3, 1),
):
    print(args, range_sum(*args))
