"""Molecular dynamics: Lennard-Jones particles in a periodic box, with their radial distribution."""

import numpy as np

SIDE, BOX, CUTOFF, DT, STEPS = 5, 6.0, 2.5, 0.004, 42


def separation(a, b):
    d = a - b
    return d - BOX * round(d / BOX)


def forces(positions, histogram):
    force, potential = np.zeros_like(positions), 0.0
    for i in range(len(positions)):
        xi, yi, zi = positions[i]
        for j in range(i + 1, len(positions)):
            other = positions[j]
            dx, dy, dz = separation(xi, other[0]), separation(yi, other[1]), separation(zi, other[2])
            r2 = dx**2 + dy**2 + dz**2
            if r2 < CUTOFF**2:
                histogram[int(np.sqrt(r2) / CUTOFF * len(histogram))] += 2
                inverse6 = 1 / r2**3
                strength = 24 * inverse6 * (2 * inverse6 - 1) / r2
                potential += 4 * inverse6 * (inverse6 - 1)
                for axis, d in enumerate((dx, dy, dz)):
                    force[i][axis] += strength * d
                    force[j][axis] -= strength * d
    return force, potential


def main():
    positions = (np.indices((SIDE,) * 3).reshape(3, -1).T + 0.5) * BOX / SIDE
    velocities = np.random.default_rng(5).normal(0, 1, positions.shape)
    histogram = np.zeros(25, dtype=int)
    force, potential = forces(positions, histogram)
    for step in range(STEPS):
        velocities += DT / 2 * force
        positions = (positions + DT * velocities) % BOX
        force, potential = forces(positions, histogram)
        velocities += DT / 2 * force
        if step % 25 == 0:
            print(step, potential + (velocities**2).sum() / 2)
    print(histogram)


main()
