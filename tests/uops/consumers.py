# uops: _CALL_COLLECT_FRAME _CALL_SUM_FRAME _CALL_MIN_FRAME _CALL_MAX_FRAME _CALL_MIN_KEY_FRAME _CALL_MAX_KEY_FRAME
# uops: _CALL_NEXT_FRAME _GET_ITER_FRAME _FOR_ITER_NEXT_FRAME
import math
import sys
import traceback
from fractions import Fraction

from driver import cases, check, each


class Whole(int):
    pass


TOP = (1 << 63) - 1
TENTHS = [0.1] * 10
SUMMANDS = each(
    [1, True, 3],
    [],
    TENTHS,
    [1, 1e100, 1.0, -1e100, 2],
    [TOP, 1, -5, *TENTHS],
    [-TOP, -1, *TENTHS],
    [Whole(1), *TENTHS],
    [0.1, Whole(1), Fraction(1, 3), *TENTHS],
    [1e308, 1e308, -1e308],
    [math.inf, 1.0],
    [-0.0, -0.0],
    [0.1, 1 << 2000],
    [0.1, 1j, *TENTHS],
    [1, "a"],
)
check(lambda items: sum(x for x in items), *SUMMANDS)
check(lambda items: (sum(items), min(items), max(tuple(items))), *SUMMANDS)
check(lambda items, start: sum((x for x in items), start), *[([-0.0], s) for s in (-0.0, 5, 1 << 64, "", [], True)])

ITEMS = each([3, 1, 1.0, 3.0], ["b", "a"], [], [1, "a"], [math.nan, 1.0], [7], None)
check(lambda items: (min(x for x in items), max(x for x in items)), *ITEMS)
check(lambda items: (min(items, key=lambda x: -x), max(items, key=abs)), *ITEMS)
check(lambda items, key: max(items, key=key), ([1, -2], abs), ([1, -2], None), ([], abs), ({1: 2}, str))
check(lambda items: sorted(x for x in items), *ITEMS)
check(lambda items: "-".join(x for x in items), *ITEMS)


def returning(items):
    yield from items
    return len(items) or None


check(lambda items: (list(returning(items)), tuple(returning(items))), *ITEMS)


@cases(*each([], [1], [1, 2], [1, 2, 3], None))
def stepping(items):
    source = returning(items)
    try:
        return next(source), next(source, "default"), next(source), next(source, "over"), next(source)
    except StopIteration as stop:
        return stop.args


class Tree:
    def __init__(self, *children):
        self.children = children

    def __iter__(self):
        yield len(self.children)
        for child in self.children:
            yield from child


check(lambda tree: [n for n in tree], *each(Tree(Tree(), Tree(Tree())), Tree(1), [1]))


class Countdown:
    def __init__(self, left, end):
        self.left, self.end = left, end

    def __iter__(self):
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise self.end
        return self.left


@cases((9, StopIteration), (0, StopIteration(1)), (9, KeyError), (3, StopAsyncIteration))
def counting(start, end):
    seen = []
    try:
        for number in Countdown(start, end):
            seen.append(number)
        else:
            seen.append(sys.exception())
    except KeyError as error:
        seen.append([frame.name for frame in traceback.extract_tb(error.__traceback__)])
    return seen


@cases(())
def frames():
    return max([frame.name for frame in traceback.extract_stack(sys._getframe())][-2:] for _ in range(3))


def depth(_=0):
    try:
        return 1 + sum(depth() for _ in range(1))
    except RecursionError:
        return 0


class Deep:
    def __add__(self, other):
        try:
            return 1 + through(self)
        except RecursionError:
            return 0


def through(operand):
    return operand + 1


print([(depth(), through(Deep())) for _ in range(4)])
print(sum(i * 0.1 for i in range(300_000)), max(i % 977 for i in range(300_000)))
