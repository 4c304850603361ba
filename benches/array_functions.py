"""Loops over NumPy arrays that Numba can compile too: `array_functions.py [--numba] NAME ...` times them.

It prints a line of JSON for each, with the best CPU time of the calling thread and the result.
"""

import json
import math
import sys
import time

import numpy as np

CALLS = 7


def multiply_matrices(a, b):
    product = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                product[i, j] += a[i, k] * b[k, j]
    return product[3, 5]


def shortest_paths(distance):
    for k in range(len(distance)):
        for i in range(len(distance)):
            for j in range(len(distance)):
                if distance[i, k] + distance[k, j] < distance[i, j]:
                    distance[i, j] = distance[i, k] + distance[k, j]
    return distance[1, 2]


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, dtype=np.int64)
    for weight, value in zip(weights, values):
        for room in range(capacity, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best[capacity]


def insertion_sort(values):
    for i in range(1, len(values)):
        value, j = values[i], i - 1
        while j >= 0 and values[j] > value:
            values[j + 1] = values[j]
            j -= 1
        values[j + 1] = value
    return values[100]


def filter_signal(signal, taps):
    output = np.zeros_like(signal)
    for n in range(len(taps), len(signal)):
        for k, tap in enumerate(taps):
            output[n] += tap * signal[n - k]
    return output[-1]


def life(board, generations):
    rows, columns = board.shape
    for _ in range(generations):
        following = np.zeros_like(board)
        for y in range(1, rows - 1):
            for x in range(1, columns - 1):
                alive = board[y - 1, x - 1] + board[y - 1, x] + board[y - 1, x + 1] + board[y, x - 1]
                alive += board[y, x + 1] + board[y + 1, x - 1] + board[y + 1, x] + board[y + 1, x + 1]
                if alive == 3 or (alive == 2 and board[y, x] == 1):
                    following[y, x] = 1
        board = following
    return board.sum()


def escape_times(points):
    total = 0
    for c in points:
        z, steps = c, 0
        while steps < 60 and z.real * z.real + z.imag * z.imag < 4:
            z = z * z + c
            steps += 1
        total += steps
    return total


def kernel_density(samples, grid):
    peak = -math.inf
    for x in grid:
        density = 0.0
        for sample in samples:
            density += np.exp(-0.5 * (x - sample) * (x - sample))
        peak = max(peak, density)
    return round(peak, 6)


def inputs():
    rng = np.random.default_rng(1)
    return {
        multiply_matrices: (rng.random((70, 70)), rng.random((70, 70))),
        shortest_paths: (np.where(rng.random((70, 70)) < 0.1, rng.random((70, 70)), np.inf),),
        knapsack: (rng.integers(1, 90, 100), rng.integers(1, 500, 100), 3000),
        insertion_sort: (rng.integers(0, 10**6, 1300).astype(np.int32),),
        filter_signal: (rng.random(12_000, dtype=np.float32), rng.random(32, dtype=np.float32)),
        life: (rng.integers(0, 2, (100, 100), dtype=np.uint8), 10),
        escape_times: (rng.uniform(-2, 1, 18_000) + 1j * rng.uniform(-1, 1, 18_000),),
        kernel_density: (rng.normal(size=1500), np.linspace(-3, 3, 200)),
    }


def main(words):
    for function, args in inputs().items():
        if function.__name__ in words:
            run, times = __import__("numba").njit(function) if "--numba" in words else function, []
            for _ in range(CALLS):
                fresh = [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]
                start = time.thread_time()
                result = run(*fresh)
                times.append(time.thread_time() - start)
            print(json.dumps({"seconds": min(times), "first": times[0], "result": float(result)}))


if __name__ == "__main__":
    main(sys.argv[1:])
