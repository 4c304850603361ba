"""Iterators notice growth, shrinkage and exhaustion of their container exactly as they do when cold."""

from collections import deque

N = 22000
SOURCE = """
def walk(data, view, at, change):
    count = total = 0
    try:
        for item in view(data):
            count += 1
            total += item
            if count == at:
                change(data)
    except RuntimeError as e:
        return count, total, str(e)
    return count, total
"""


def check(label, data, change, view=lambda d: d):
    space = {}
    exec(SOURCE, space)
    print(label, space["walk"](data, view, N, change))


def numbers():
    return list(range(N + 100))


def exhausted_stays_exhausted(n):
    leftovers = 0
    for i in range(n):
        data = [i, i]
        cursor = iter(data)
        for _ in cursor:
            pass
        data.append(i)
        leftovers += len(list(cursor))
    return leftovers


def shared_cursor(source):
    cursor = iter(source)
    total = 0
    for a in cursor:
        if a >= N:
            total += next(cursor, -1) * 1000
        total += a
    return total


check("list clear", numbers(), list.clear)
check("list grows", numbers(), lambda d: d.extend([0.5] * 50000))
check("list shifts", numbers(), lambda d: d.insert(0, -1))
check("list cut", numbers(), lambda d: d.__delitem__(slice(N + 2, None)))
check("reversed cut", numbers(), lambda d: d.__delitem__(slice(10, None)), reversed)
check("dict grows", dict.fromkeys(numbers()), lambda d: d.update({-1: 0}))
check("dict rekeyed", dict.fromkeys(numbers()), lambda d: (d.pop(0), d.update({-1: 0})))
check("dict values", dict.fromkeys(numbers(), 1), lambda d: d.update({N + 5: 10**6}), dict.values)
check("set shrinks", set(numbers()), lambda d: d.discard(3), lambda d: (0 * v for v in d))
check("deque grows", deque(numbers()), lambda d: d.append(1))
check("bytearray cut", bytearray(b"\x02" * (N + 100)), bytearray.clear)
print(exhausted_stays_exhausted(N))
print([shared_cursor(kind(range(N + 9))) for kind in (list, tuple, lambda r: r)])
