"""A number that is aliased stays one object, and arithmetic never changes a number someone else holds."""

N = 25000


class Box:
    pass


def same(v):
    return v


def aliases(n):
    box = Box()
    counts = [0] * 5
    for i in range(n):
        a = i * 1.5 + 0.25
        b = a
        k = i + 1000000
        box.value = a
        pair = (k, k)
        counts[0] += a is b
        counts[1] += box.value is a
        counts[2] += pair[0] is pair[1]
        counts[3] += same(k) is k
        counts[4] += id(a) == id(b)
    return counts


def alias_survives_exit(n, stop):
    for i in range(n):
        a = b = i * 0.5 + 1.0
        j = k = i * 1000
        if i == stop:
            return [a, b, j, k]


def nan_membership(n, inf):
    hits = [0] * 4
    for i in range(n):
        x = inf * i - inf
        holder = [x]
        hits[0] += x in holder
        hits[1] += holder == [x]
        hits[2] += x == holder[0]
        hits[3] += (inf - inf) in holder
    return hits


def carried(n, start):
    x = start
    for i in range(n):
        if i < 0:
            x = x + 1.0
        y = x * 2.0
    return x is start, y


def temporaries(n):
    kept = []
    for i in range(n):
        r = (t := i * 2.0 + 1.0) * 3.0 + 1.0
        q = -(u := i + 5000) + same(u) * 2
        kept.append((t, r, u, q))
    return [sum(column) for column in zip(*kept)]


print(aliases(N))
a, b, j, k = alias_survives_exit(N, N - 3)
print(a is b, j is k, a, j)
print(nan_membership(N, float("inf")))
print(carried(N, float("2.75")))
print(temporaries(N))
