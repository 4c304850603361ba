"""Sequence analysis: local alignment with a scoring matrix, and counting the words of a genome in a dict."""

from collections import defaultdict

import numpy as np

GAP = 2


def align(a, b, scoring):
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    best, end = 0, (0, 0)
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, 1):
            table[i, j] = max(0, table[i - 1, j - 1] + scoring[x, y], table[i - 1, j] - GAP, table[i, j - 1] - GAP)
            if table[i, j] > best:
                best, end = table[i, j], (i, j)
    return int(best), end


def words(genome, length):
    word = 0
    for position, base in enumerate(genome):
        word = (word * 4 + int(base)) % 4**length
        if position >= length - 1:
            yield word


rng = np.random.default_rng(2)
genome = rng.integers(0, 4, 600_000, dtype=np.uint8)
scoring = 5 * np.eye(4, dtype=np.int32) - 3
for start in range(0, 6000, 1000):
    read = genome[start + 100 : start + 400].copy()
    read[rng.integers(0, len(read), 30)] = 0
    print(align(read, genome[start : start + 700], scoring))

counts = defaultdict(int)
for word in words(genome, 6):
    counts[word] += 1
print(len(counts), max(counts.values()))
