"""The collector frees cycles made by hot code, keeps what hot code still uses, and runs unprompted."""

import gc
import weakref

N = 21000


class Ring:
    def __init__(self, value):
        self.value = value
        self.next = self

    def __del__(self):
        tally[0] += 1


tally = [0]


def explicit(n):
    total = 0
    for i in range(n):
        ring = Ring(i)
        if i % 3000 == 2999:
            gc.collect()
            print(i, tally[0], ring.next.value)
        total += ring.next.value
    return total


def collect_then(value, now):
    if now:
        gc.collect()
    return value


def only_on_the_stack(n):
    total = 0
    for i in range(n):
        held = [Ring(i), collect_then(1, i >= N), Ring(2)]
        total += held[0].next.value + held[2].next.value
    return total


def unprompted():
    for i in range(N):
        Ring(i)
    watch = weakref.ref(Ring(0))
    for i in range(50 * N):
        Ring(i)
        if watch() is None:
            return True
    return False


def eager(n):
    chain = None
    for i in range(n):
        chain = [i, chain if i % 50 else None, {}]
        chain[2]["self"] = chain
    return chain[0], chain[1][0], chain[2]["self"] is chain


gc.disable()
print(explicit(N))
print(only_on_the_stack(N + 3))
gc.collect()
print(tally)
gc.enable()
print(unprompted())
gc.set_threshold(1)
print(eager(N))
