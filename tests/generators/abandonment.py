"""Generators that compiled code never needed to make, left before their end."""

import sys
import warnings

log = []


class Noisy:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        log.append(self.name)


def guarded(count):
    try:
        yield from range(count)
    finally:
        log.append(("finally", sys._getframe(1).f_lineno))


def holding(first, second):
    yield 1
    yield first.name + second.name


async def forgotten(value):
    return value


def closure(name):
    held = Noisy(name)
    return (held.name for _ in range(2))


def consume(rounds):
    for turn in range(rounds):
        for value in guarded(5):
            if value == 2:
                break
        for _ in holding(Noisy("a"), Noisy("b")):
            break
        log.append("after")
        if turn % 16 == 15:
            forgotten(turn)
        finished = closure("c")
        for _ in finished:
            pass
        log.append("finished")


with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    consume(100)
print(log)
print([(str(warning.message), warning.lineno) for warning in caught])
