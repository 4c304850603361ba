"""bool and subclasses of int and float keep their type and overrides in code trained on plain numbers."""

import enum

N = 20000


class Saturating(int):
    def __add__(self, other):
        return Saturating(min(int(self) + other, 100))

    def __radd__(self, other):
        return "reflected"

    def __bool__(self):
        return False


class Metres(float):
    def __mul__(self, other):
        return "area"

    def __lt__(self, other):
        return "shorter"


class PlainInt(int):
    pass


class Level(enum.IntEnum):
    LOW = 1


def mix(a, b):
    return a + b, a * b, a < b, +a, a + 0, a * 1, "yes" if a else "no", a


def bits(a, b):
    return a & b, a | b, a ^ b, a >> 0, max(a, b), min(a, b), a is True, str(a), int(a)


def drive(fn, pairs):
    tail = []
    for index, (a, b) in enumerate(pairs):
        result = fn(a, b)
        if index >= N:
            tail.append(result)
    for row in tail:
        print(fn.__name__, [(type(v).__name__, v) for v in row])


def comparisons_as_numbers(n):
    total = 0
    for i in range(n):
        flag = i % 3 == 0
        both = flag & (i % 2 == 0)
        total += flag + both - (not flag)
        table = (10, 20)[flag]
    return total, flag, both, table, -flag, flag + flag


ODD = [(True, True), (False, 1), (1, True), (Saturating(99), 5), (5, Saturating(99)), (PlainInt(4), 1), (Level.LOW, 1)]
drive(mix, [(i, 3) for i in range(N)] + ODD)
drive(bits, [(i, 3) for i in range(N)] + ODD)
drive(mix, [(i + 0.5, 3.0) for i in range(N)] + [(Metres(2), 3.0), (3.0, Metres(2)), (True, 0.5), (2, 2)])
print(comparisons_as_numbers(N + 5))
