"""A simulation with small objects: balls that bounce in a box and collide, found through a grid of cells."""

import math
import random

WIDTH, HEIGHT = 400.0, 300.0
CELL = 20


class Vector:
    def __init__(self, x, y):
        self.x = x
        self.y = y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return Vector(self.x - other.x, self.y - other.y)

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    def length(self):
        return math.sqrt(self.dot(self))


GRAVITY = Vector(0.0, -0.5)


class Ball:
    def __init__(self, position, velocity, radius):
        self.position = position
        self.velocity = velocity
        self.radius = radius

    @property
    def mass(self):
        return self.radius**2

    def move(self, dt):
        self.velocity += GRAVITY * dt
        self.position += self.velocity * dt
        if not self.radius <= self.position.x <= WIDTH - self.radius:
            self.velocity.x *= -1
            self.position.x = max(self.radius, min(WIDTH - self.radius, self.position.x))
        if not self.radius <= self.position.y <= HEIGHT - self.radius:
            self.velocity.y *= -1
            self.position.y = max(self.radius, min(HEIGHT - self.radius, self.position.y))

    def collide(self, other):
        offset = other.position - self.position
        distance = offset.length()
        if distance == 0 or distance > self.radius + other.radius:
            return False
        normal = offset * (1 / distance)
        closing = (self.velocity - other.velocity).dot(normal)
        if closing <= 0:
            return False
        impulse = 2 * closing / (self.mass + other.mass)
        self.velocity -= normal * (impulse * other.mass)
        other.velocity += normal * (impulse * self.mass)
        return True


class World:
    def __init__(self, count):
        self.collisions = 0
        self.balls = [
            Ball(
                Vector(random.uniform(0, WIDTH), random.uniform(0, HEIGHT)),
                Vector(random.uniform(-20, 20), random.uniform(-20, 20)),
                random.uniform(2, 5),
            )
            for _ in range(count)
        ]

    def step(self, dt):
        cells = {}
        for ball in self.balls:
            ball.move(dt)
            column, row = int(ball.position.x // CELL), int(ball.position.y // CELL)
            for dx in (-1, 0, 1):
                for dy in (-1, 0, 1):
                    for other in cells.get((column + dx, row + dy), ()):
                        if ball.collide(other):
                            self.collisions += 1
            cells.setdefault((column, row), []).append(ball)

    def energy(self):
        return sum(0.5 * ball.mass * ball.velocity.dot(ball.velocity) for ball in self.balls)


def main():
    random.seed(4)
    world = World(500)
    for tick in range(700):
        world.step(0.05)
        if tick % 100 == 99:
            print(tick, world.collisions, f"{world.energy():.6f}")


if __name__ == "__main__":
    main()
