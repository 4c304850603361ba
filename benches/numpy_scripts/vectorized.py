"""Code that is already vectorized, on small arrays and on large ones. The JIT has nothing to gain here."""

import numpy as np

rng = np.random.default_rng(1)
features, weights = rng.normal(size=(64, 8)), np.zeros(8)
labels = features @ rng.normal(size=8) > 0
for step in range(100_000):
    batch = features[step % 4 :: 4]
    predicted = 1 / (1 + np.exp(-(batch @ weights)))
    weights -= 0.01 * batch.T @ (predicted - labels[step % 4 :: 4]) + 1e-4 * weights
print(weights.round(4))

field = rng.random((300, 300))
for _ in range(3000):
    field[1:-1, 1:-1] = 0.25 * (field[:-2, 1:-1] + field[2:, 1:-1] + field[1:-1, :-2] + field[1:-1, 2:])
print(field.mean())
