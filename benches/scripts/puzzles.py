"""A script at module level, all of it in globals: a sieve, Collatz chains, digit sums and an integral."""

import math

limit = 1_500_000
is_prime = [True] * (limit + 1)
is_prime[0] = is_prime[1] = False
for i in range(2, int(limit**0.5) + 1):
    if is_prime[i]:
        for j in range(i * i, limit + 1, i):
            is_prime[j] = False
primes = [i for i, flag in enumerate(is_prime) if flag]
twins = 0
for i in range(len(primes) - 1):
    if primes[i + 1] - primes[i] == 2:
        twins += 1
print(len(primes), "primes,", twins, "twins")

longest = 0
best_start = 0
for start in range(1, 65_000):
    n = start
    steps = 1
    while n != 1:
        if n % 2 == 0:
            n //= 2
        else:
            n = 3 * n + 1
        steps += 1
    if steps > longest:
        longest = steps
        best_start = start
print("longest chain", best_start, longest)

counts = {}
for p in primes:
    digit_sum = 0
    for digit in str(p):
        digit_sum += int(digit)
    counts[digit_sum] = counts.get(digit_sum, 0) + 1
print("commonest digit sum", max(counts, key=counts.get))

slices = 1_500_000
width = math.pi / slices
area = 0.0
for k in range(slices):
    x = (k + 0.5) * width
    area += x * x * math.sin(x) * width
print(f"integral {area:.9f}")
