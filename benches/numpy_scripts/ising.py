"""A lattice model in a class: the two-dimensional Ising model by the Metropolis algorithm, at several temperatures."""

import math

import numpy as np


class Lattice:
    def __init__(self, size, temperature, seed):
        self.size = size
        self.beta = 1.0 / temperature
        self.rng = np.random.default_rng(seed)
        self.spins = self.rng.choice(np.array([-1, 1], dtype=np.int8), size=(size, size))
        self.accepted = 0

    def neighbours(self, i, j):
        n, s = self.size, self.spins
        return s[(i + 1) % n, j] + s[i - 1, j] + s[i, (j + 1) % n] + s[i, j - 1]

    def sweep(self):
        count = self.size**2
        rows = self.rng.integers(0, self.size, count)
        columns = self.rng.integers(0, self.size, count)
        chances = self.rng.random(count)
        for i, j, chance in zip(rows, columns, chances):
            change = 2 * self.spins[i, j] * self.neighbours(i, j)
            if change <= 0 or chance < math.exp(-self.beta * change):
                self.spins[i, j] *= -1
                self.accepted += 1

    def energy(self):
        total = 0.0
        for i in range(self.size):
            for j in range(self.size):
                total -= self.spins[i, j] * self.neighbours(i, j) / 2
        return total / self.spins.size


for temperature in (1.8, 2.27, 3.0):
    lattice = Lattice(64, temperature, seed=1)
    energies = []
    for step in range(50):
        lattice.sweep()
        if step % 10 == 0:
            energies.append(lattice.energy())
    print(f"T={temperature}: E={np.mean(energies):.6f} M={lattice.spins.mean():.6f} flips={lattice.accepted}")
