"""A star and six planets under Newtonian gravity, in plain Python: `python nbody.py [STEPS]`.

The leapfrog method conserves energy closely, so the two energies printed should nearly agree.
"""

import math
import sys


def make_system(planets: int) -> list[list[float]]:
    """Bodies as [mass, x, y, z, vx, vy, vz], on tilted, nearly circular orbits. The gravitational constant is 1."""
    bodies = [[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]]
    for n in range(1, planets + 1):
        radius, angle, tilt = 1.6**n, 2.4 * n, 0.02 * n
        speed = 1.0 / math.sqrt(radius)
        cos, sin = math.cos(angle), math.sin(angle)
        bodies.append([1e-4 * n, radius * cos, radius * sin, 0.0, -speed * sin, speed * cos, speed * tilt])
    return bodies


def energy(bodies: list[list[float]]) -> float:
    total = 0.0
    for i, (mass, x, y, z, vx, vy, vz) in enumerate(bodies):
        total += 0.5 * mass * (vx * vx + vy * vy + vz * vz)
        for other in bodies[:i]:
            total -= mass * other[0] / math.dist((x, y, z), other[1:4])
    return total


def drift(bodies: list[list[float]], dt: float) -> None:
    for body in bodies:
        body[1] += dt * body[4]
        body[2] += dt * body[5]
        body[3] += dt * body[6]


def kick(bodies: list[list[float]], dt: float) -> None:
    for body in bodies:
        _, x, y, z, vx, vy, vz = body
        for other in bodies:
            if other is not body:
                dx = other[1] - x
                dy = other[2] - y
                dz = other[3] - z
                squared = dx * dx + dy * dy + dz * dz
                pull = dt * other[0] / (squared * math.sqrt(squared))
                vx += dx * pull
                vy += dy * pull
                vz += dz * pull
        body[4] = vx
        body[5] = vy
        body[6] = vz


def main(steps: int) -> None:
    bodies, dt = make_system(6), 0.01
    print(f"energy at the start: {energy(bodies):.15f}")
    for _ in range(steps):
        drift(bodies, dt / 2)
        kick(bodies, dt)
        drift(bodies, dt / 2)
    print(f"energy after {steps} steps: {energy(bodies):.15f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300_000)
