"""What a branch proves about a value is no more than the language says: equal is not identical,
falsy is not zero, and a truth test can change its answer."""

N = 20000


def equal_to_constant(x):
    if x == 1:
        return x, x + x
    if x == 0.0:
        return x, x * 5
    return "other"


def falsy(x):
    if not x:
        return x
    return "truthy"


def bounded(x, table):
    if x + 10 < 15:
        if x < 5:
            return table[x] if x >= -len(table) else "far below"
        return "inconsistent"
    return "above"


class Flicker:
    def __init__(self):
        self.asked = 0

    def __bool__(self):
        self.asked += 1
        return self.asked <= 2 * N or self.asked % 2 == 1


def asked_twice(flag, n):
    both = first_only = 0
    for _ in range(n):
        if flag:
            if flag:
                both += 1
            else:
                first_only += 1
    return both, first_only, flag.asked


def emptied(n):
    seen = 0
    items = []
    alias = items
    for i in range(n):
        items.append(i)
        if items:
            alias.pop()
            if i > N:
                alias.append(0)
            seen += 2 if items else 1
    return seen


print([equal_to_constant(x) for x in [1] * N + [1.0, True, 1 + 0j, 2]][N:])
print([equal_to_constant(x) for x in [0.0] * N + [-0.0, 0, False]][N:])
print([falsy(x) for x in [0] * N + [False, 0.0, -0.0, "", None, (), 2**64]][N:])
table = [10, 11, 12, 13, 14]
print([bounded(x, table) for x in [2] * N + [-1, -5, -6, 2**63 - 5, -(2**63), 2**31 - 5, 5]][N:])
print(asked_twice(Flicker(), N + 10))
print(emptied(N + 10))
