"""RecursionError arrives at the same depth hot as cold, and deep legal recursion does not crash."""

import sys

N = 20000
deepest = 0


def plain(n, depth=0):
    global deepest
    deepest = depth
    return 0 if n == 0 else plain(n - 1, depth + 1) + 1


def tiny(x):
    return x + 1


def with_leaf_loop(n, depth=0):
    global deepest
    for _ in range(3):
        deepest = tiny(depth)
    return 0 if n == 0 else with_leaf_loop(n - 1, depth + 1) + 1


def chain(n, depth):
    global deepest
    deepest = depth
    if n:
        yield from chain(n - 1, depth + 1)
    yield 1


def delegating(n):
    return next(chain(n, 0))


def headroom():
    def down(depth):
        try:
            return down(depth + 1)
        except RecursionError:
            return depth

    return down(0)


def overflow(fn):
    try:
        fn(10**6)
    except RecursionError as e:
        return deepest - headroom(), str(e)


for fn in (plain, with_leaf_loop, delegating):
    cold = overflow(fn)
    for _ in range(N):
        fn(2)
    print(fn.__name__, cold, overflow(fn))
    sys.setrecursionlimit(150)
    print("    lowered", overflow(fn))
    sys.setrecursionlimit(1000)

before = headroom()
for _ in range(40):
    overflow(plain)
print("no depth lost", headroom() == before)
sys.setrecursionlimit(200000)
print(plain(150000), with_leaf_loop(50000))
