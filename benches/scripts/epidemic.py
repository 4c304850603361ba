"""A simulation on a grid: an infection spreads between neighbours, and those who recover are immune for a while."""

import random
from enum import Enum

SIZE = 100
DAYS = 220
INFECTION_RATE = 0.09
SICK_DAYS = 6
IMMUNE_DAYS = 25


class State(Enum):
    HEALTHY = 0
    SICK = 1
    IMMUNE = 2


def sick_neighbours(grid, x, y):
    count = 0
    for dx in range(-1, 2):
        for dy in range(-1, 2):
            if dx == 0 and dy == 0:
                continue
            if grid[(x + dx) % SIZE][(y + dy) % SIZE] is State.SICK:
                count += 1
    return count


def step(grid, timers):
    new_grid = [row[:] for row in grid]
    for x, row in enumerate(grid):
        for y, state in enumerate(row):
            if state == State.HEALTHY:
                chance = 1 - (1 - INFECTION_RATE) ** sick_neighbours(grid, x, y)
                if random.random() < chance:
                    new_grid[x][y] = State.SICK
                    timers[x][y] = SICK_DAYS
                continue
            timers[x][y] -= 1
            if timers[x][y] > 0:
                continue
            if state == State.SICK:
                new_grid[x][y] = State.IMMUNE
                timers[x][y] = random.randint(IMMUNE_DAYS // 5, IMMUNE_DAYS)
            else:
                new_grid[x][y] = State.HEALTHY
    return new_grid


def main():
    random.seed(5)
    grid = [[State.HEALTHY for _ in range(SIZE)] for _ in range(SIZE)]
    timers = [[0] * SIZE for _ in range(SIZE)]
    for _ in range(5):
        x, y = random.randrange(SIZE), random.randrange(SIZE)
        grid[x][y] = State.SICK
        timers[x][y] = SICK_DAYS
    history = []
    for _ in range(DAYS):
        grid = step(grid, timers)
        history.append(sum(cell == State.SICK for row in grid for cell in row))
    print("peak", max(history), "on day", history.index(max(history)), "last", history[-5:])


if __name__ == "__main__":
    main()
