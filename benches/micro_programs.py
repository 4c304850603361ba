"""One small program for each thing that the JIT does. Run as a script, it is the child of micro_switches.py."""

import json
import sys
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import NamedTuple

import micro
import side_by_side_child

ROUNDS = 20_000


class Program(NamedTuple):
    run: Callable[[], object]
    # The launcher's flag that switches off what the program leans on.
    off: str | None


PROGRAMS: dict[str, Program] = {}


def program(off: str | None) -> Callable[[Callable[[], object]], None]:
    def register(run: Callable[[], object]) -> None:
        PROGRAMS[run.__name__] = Program(run, off)

    return register


class Point:
    def __init__(self, x: float, y: float) -> None:
        self.x = x
        self.y = y

    def plus(self, other: "Point") -> "Point":
        return Point(self.x + other.x, self.y + other.y)


class Segment:
    def __init__(self, start: Point, end: Point) -> None:
        self.start = start
        self.end = end


def clamp(value: int, low: int, high: int) -> int:
    return low if value < low else high if value > high else value


def finish(coroutine: Coroutine[None, None, int]) -> int:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return int(stop.value)
    raise RuntimeError("the coroutine waits for something")


def neighbours(number: int) -> Iterator[int]:
    yield number - 1
    yield number + 1


SCALES, ZOOM, VERBOSE = (1.0, 2.0), 1, False
NUMBERS = [i * 7919 % 1009 for i in range(ROUNDS)]
CURSOR = Point(0, 0)
SEGMENTS = [Segment(Point(i, i + 1.0), Point(i * 2.0, i + 0.5)) for i in map(float, range(200))]


@program("--max-inline-depth=0")
def calls() -> int:
    total = 0
    for number in NUMBERS:
        total += clamp(number, 100, 900)
    return total


@program("--disable=forward")
def attributes() -> int:
    point = CURSOR
    point.y = 0
    for i in range(ROUNDS):
        point.x = i & 255
        point.y = (point.y + point.x) & 255
    return int(point.y)


@program("--disable=unbox")
def unboxing() -> float:
    x = 0.3
    for _ in range(ROUNDS):
        x = 3.7 * x * (1.0 - x)
    return x


@program("--disable=merge")
def awaits() -> int:
    return finish(micro.bench(ROUNDS))


@program("--exit-threshold=1000000000")
def exits() -> int:
    """The rare branches are not in the first recording, so they are exits until the region grows."""
    total = 0
    for i in range(ROUNDS):
        phase = i >> 8 & 31
        if phase == 7:
            total -= i
        elif phase == 15:
            total ^= i
        elif phase == 23:
            total >>= 1
        else:
            total += i & 7
    return total


def mix(number: int) -> int:
    return (number * 31 + (number >> 3) ^ number & 85) % 1009


@program(None)
def entry() -> int:
    """C calls a small function, so each call enters and leaves compiled code."""
    return sum(map(mix, NUMBERS))


def blend(old: float, new: float, window: float = 4.0) -> float:
    return (old / window + new) / 2.0


@program("--disable=fold")
def fold() -> float:
    """Peeling would move constant expressions out of a loop anyway. It cannot turn a division into a multiplication."""
    level = 0.0
    for number in NUMBERS:
        if VERBOSE:
            print(number)
        level = blend(level / SCALES[ZOOM], number)
    return level


@program("--disable=ranges")
def ranges() -> int:
    total = 0
    for i in range(len(NUMBERS)):
        byte = NUMBERS[i] & 255
        total = (total + byte * byte + (byte << 4) + (byte + 3) // 7 + byte % 10) & 0xFFFF
    return total


@program("--disable=forward")
def forward() -> float:
    total = 0.0
    for _ in range(ROUNDS // len(SEGMENTS)):
        for s in SEGMENTS:
            total += (s.end.x - s.start.x) * (s.end.x - s.start.x) + (s.end.y - s.start.y) * (s.end.y - s.start.y)
    return total


@program("--disable=unbox")
def unbox() -> int:
    state = 1
    for _ in range(ROUNDS):
        state = (state * 1103515245 + 12345) & 0x7FFFFFFF
    return state


@program("--disable=escape")
def escape() -> float:
    total, step = 0.0, Point(0.5, 0.25)
    for i in range(ROUNDS):
        moved = Point(i * 0.5, 1.0).plus(step)
        total += moved.x - moved.y
    return total


@program("--disable=peel")
def peel() -> float:
    total, segment = 0.0, SEGMENTS[NUMBERS[1] % len(SEGMENTS)]
    for i in range(ROUNDS):
        total += i * (segment.end.x - segment.start.x) / (segment.end.y + segment.start.y)
    return total


@program("--disable=hoist")
def hoist() -> float:
    total, segment = 0.0, SEGMENTS[NUMBERS[1] % len(SEGMENTS)]
    for i in range(ROUNDS):
        if i & 3:
            total += segment.end.x - segment.start.x + segment.end.y - segment.start.y
    return total


@program("--disable=reuse_boxes")
def reuse_boxes() -> float:
    cells = [i + 0.5 for i in range(100)]
    for _ in range(ROUNDS // len(cells)):
        for i in range(len(cells)):
            cells[i] = cells[i] * 0.99 + 1.0
    return cells[-1]


@program("--disable=track")
def track() -> int:
    a, b, c = 1, 2, 3
    for i in range(ROUNDS):
        a, b, c = b + i, c ^ a, (a + b) & 0xFFFFFF
    return a


@program("--disable=merge")
def merge() -> int:
    """A long generator is followed in line either way. Merging spares making the short ones."""
    total = 0
    for number in NUMBERS:
        for neighbour in neighbours(number):
            total += neighbour
    return total


def paths(rows: int, columns: int) -> int:
    if rows == 0 or columns == 0:
        return 1
    return paths(rows - 1, columns) + paths(rows, columns - 1)


@program("--disable=recurse")
def recurse() -> int:
    return paths(8, 8)


def describe(n: int) -> tuple[int, float, int, int]:
    return (n + 1, n / 3.0 / 7.0, n % 7, n // 10 % 10) if n & 1 else (n, n / 5.0 / 7.0, n % 11, n // 100 % 10)


@program("--disable=dead_code")
def dead_code() -> int:
    """Cranelift drops unused values by itself, unless they are passed to where two paths meet, as here."""
    total = 0
    for number in NUMBERS:
        total += describe(number & 1023)[0]
    return total


@program("--disable=borrow")
def borrow() -> int:
    count = 0
    for _ in range(ROUNDS // len(SEGMENTS)):
        for segment in SEGMENTS:
            count += segment.start.x is segment.end.y or segment.start.y is not segment.end.x
    return count


# The programs of micro.py, at the sizes for which their limits are known.
PROGRAMS["await inc(x)"] = Program(lambda: finish(micro.bench(5_000_000)), None)
PROGRAMS["fib(32)"] = Program(lambda: micro.fib(32), None)
PROGRAMS["mandelbrot(300, 100)"] = Program(lambda: micro.mandelbrot(300, 100), None)


def main(name: str, warmup_s: str, measure_s: str) -> None:
    run, answers = PROGRAMS[name].run, set()

    def timed(loops: int) -> float:
        start = time.perf_counter()
        for _ in range(loops):
            answers.add(run())
        return time.perf_counter() - start

    job = {"loops": 1, "warmup_s": float(warmup_s), "measure_s": float(measure_s)}
    seconds = min(side_by_side_child.measure(timed, job)["samples_s"])
    jit = sys.modules.get("uoplift")
    regions = jit.stats()["regions"] if jit else []
    # The loops that build this module's tables may be compiled too.
    compiled = any(
        r["runs"] and r["function"] != "<module>" and r["file"] in (__file__, micro.__file__) for r in regions
    )
    print(json.dumps({"seconds": seconds, "answers": sorted(map(repr, answers)), "compiled": compiled}))


if __name__ == "__main__":
    main(*sys.argv[1:])
