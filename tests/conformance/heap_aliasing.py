"""A store through one name is seen by the next load through any other name for the same place."""

N = 22000


class Node:
    def __init__(self):
        self.v = 0


def fields(pairs):
    total = 0
    for a, b in pairs:
        a.v = 1
        b.v = 20
        total += a.v
    return total


def items(rows):
    total = 0
    for a, i, b, j in rows:
        before = a[i]
        b[j] = before + 1
        total += a[i] - before
    return total


def keys(rows, table):
    total = 0
    for first, second in rows:
        table[first] = 1
        table[second] = 300
        total += table[first]
    return total


def through_dict(pairs):
    total = 0
    for obj, mapping in pairs:
        obj.v = 2
        mapping["v"] = 5000
        total += obj.v
    return total


def length(pairs):
    total = 0
    for a, b in pairs:
        n = len(a)
        b.append(n)
        total += len(a) - n + a[-1]
        b.pop()
    return total


def buffers(rows):
    total = 0
    for raw, view in rows:
        raw[0] = 1
        view[0] = 200
        total += raw[0]
    return total


p, q = Node(), Node()
x, y = [0, 0, 0], [0, 0, 0]
raw = bytearray(2)
print(fields([(p, q)] * N + [(p, p)] * 3))
print(items([(x, 2, y, 2)] * N + [(x, 2, x, 2), (x, 2, x, -1), (x, 1, x, True), (x, 0, x, 1)]), x, y)
print(keys([(1, 2)] * N + [(1, 1), (1, 1.0), (1, True), ("ab", "".join("ab"))], {}))
print(through_dict([(p, {})] * N + [(p, vars(p))] * 3))
print(length([(x, y)] * N + [(x, x)] * 3))
print(buffers([(raw, memoryview(bytearray(2)))] * N + [(raw, memoryview(raw))] * 3))
