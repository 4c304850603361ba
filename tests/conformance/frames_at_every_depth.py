"""Hot code returns, raises and calls from frames anywhere on the data stack, such as at the start of a chunk."""

import sys
from itertools import starmap


def helper(i, depth):
    if i == 7 and depth % 5 == 0:
        return sys._getframe(1).f_locals["total"]
    if i == 8 and depth % 7 == 0:
        raise KeyError(depth)
    return i


def work(depth):
    total = depth
    for i in range(10):
        total += helper(i, depth)
    return total


def descend(levels, depth):
    if levels:
        return descend(levels - 1, depth)
    try:
        return work(depth)
    except KeyError as error:
        return error.__traceback__.tb_next.tb_frame.f_locals["total"]


def through_c(levels, depth):
    """The interpreter itself starts each of these frames."""
    return sum(starmap(through_c, [(levels - 1, depth)])) if levels else descend(depth, depth)


print(sum(descend(depth, depth) for depth in range(600)))
print(sum(through_c(depth % 50, depth) for depth in range(600)))
