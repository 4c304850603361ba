"""tracemalloc starts and stops inside a compiled loop, and finds the memory that the loop keeps."""

import tracemalloc

N = 100_000


class Point:
    def __init__(self, x, y):
        self.x = x
        self.y = y


def block(size):
    return bytearray(size)


def loop(kept):
    total = 0.0
    for i in range(3 * N):
        if i == N:
            tracemalloc.start(3)
        point = Point(i * 0.5, (i, i + 1))
        total += point.x + point.y[1]
        if i % 10_000 == 0:
            kept.append(block(50_000))
        if i == 2 * N - 1:
            snapshot = tracemalloc.take_snapshot()
            tracemalloc.stop()
    return total, snapshot


total, snapshot = loop([])
large = [trace for trace in snapshot.traces if trace.size >= 50_000]
print(total, len(large), {tuple(frame.lineno for frame in trace.traceback) for trace in large})
