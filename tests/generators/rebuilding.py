"""Guards that fail inside a generator that exists only as values, and inside its consumer."""

import sys


def pairs(items):
    total = 0
    for item in items:
        total += item
        yield total
        yield item
    return total


def handling(items):
    for item in items:
        try:
            raise KeyError(item)
        except KeyError:
            yield repr(sys.exception())
        yield repr(sys.exception())


def reentering(box):
    for value in box[0]:
        yield value + 1


def consume(items):
    seen = []
    for value in pairs(items):
        seen.append(value * 2)
    for text in handling(items[:2]):
        seen.append((text, sys.exception()))
    box = []
    box.append(reentering(box))
    try:
        for value in box[0]:
            seen.append(value)
    except ValueError as error:
        seen.append(str(error))
    return seen


for turn in range(200):
    late = [2**70, 1.5, True][turn % 3] if turn > 150 else 3
    print(consume([1, 2, late, 4]))
