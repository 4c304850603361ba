"""A sparse iteration at module level: Gauss-Seidel on a matrix in compressed rows, and then PageRank on its graph."""

import numpy as np

n = 6000
rng = np.random.default_rng(11)
degrees = rng.integers(4, 14, n)
indptr = np.concatenate([[0], np.cumsum(degrees)]).astype(np.int32)
indices = rng.integers(0, n, indptr[-1]).astype(np.int32)
data = -rng.random(indptr[-1])
diagonal = 0.56 * degrees + 1
b = rng.random(n)

x = np.zeros(n)
for sweep in range(34):
    change = 0.0
    for i in range(n):
        sigma = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            sigma += data[k] * x[indices[k]]
        new = (b[i] - sigma) / diagonal[i]
        change = max(change, abs(new - x[i]))
        x[i] = new
    if sweep % 20 == 0:
        print(sweep, change)

rank = np.full(n, 1 / n)
for _ in range(30):
    following = np.full(n, 0.15 / n)
    for i in range(n):
        start, end = indptr[i], indptr[i + 1]
        share = 0.85 * rank[i] / (end - start)
        for k in range(start, end):
            j = indices[k]
            following[j] += share
    rank = following
print(x.sum(), rank.argmax(), rank.max())
