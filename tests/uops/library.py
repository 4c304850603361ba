# uops: _CALL_CACHED _CALL_CACHED_FRAME _GET_ITER_PLAIN _FOR_ITER_SET _FOR_ITER_PLAIN _CALL_MAP _GET_ITER_MAP
# uops: _FOR_ITER_MAP_END _FOR_ITER_MAP_FRAME _CALL_SET_FRAME _DICT_MERGE_FIRST _PY_FRAME_EX_KW
import functools
import itertools
import sys
from collections import deque

from driver import cases, each

log = []


class Noisy:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        log.append(f"{self.name} freed")


def told():
    events, log[:] = log[:], []
    return events


@cases((None, False), (3, False), (0, False), (None, True), (100, False))
def cached(limit, typed):
    @functools.lru_cache(limit, typed)
    def paths(rows, columns=None):
        if columns is None:
            return repr(rows), sys._getframe(1).f_code.co_name
        return 1 // (rows + 1) if rows <= 0 or columns == 0 else paths(rows - 1, columns) + paths(rows, columns - 1)

    results = [paths(4, 4)]
    for key in [1, 2, 1.0, True, "a", (1,), 1, 2, "a", 1.0, 3, 2, (1,), None, 1] * 2:
        results.append(paths(key))
    for rows in [-1, [], -1]:
        try:
            paths(rows, 1)
        except (ZeroDivisionError, TypeError) as error:
            results.append(repr(error))
    return results, paths.cache_info()


@cases(*each({1, 2, 30}, frozenset("a"), deque([1, 2, 3]), set(), deque(), {5, 0}, deque([5, 0, 1])))
def collections(items):
    seen = []
    for _ in range(3):
        for item in items:
            seen.append(item)
            if item == 5:
                items.clear()
    return seen


@cases(*each(1, 3))
def last_owner(count):
    for _ in range(4):
        for item in {Noisy("member") for _ in range(count)}:
            log.append(item.name)
            del item
        log.append("after")
    return told()


@cases(*each("product", "permutations", "combinations", "combinations_with_replacement"))
def combinatoric(name):
    kept, total = [], 0
    for pair in getattr(itertools, name)([1.5, 2, 3000], range(3) if name == "product" else 2):
        total += pair[0] * pair[1]
        if total > 3000:
            kept.append(pair)
    return total, kept


def halve(value):
    if value == 7:
        raise StopIteration
    return 10 // value, sys._getframe(1).f_code.co_name


@cases(
    (halve, [1, 2, 3]), (halve, [1, 7, 3]), (halve, (1, 0)), (int, "123"), (str, range(4)), (len, {"ab": 1}), (3, [1])
)
def mapped(function, items):
    looped = [item for item in map(function, items)]
    partly = map(function, items)
    for _ in partly:
        break
    return looped, list(map(function, items)), sorted(map(repr, partly)), len(set(map(function, items)))


@cases(*each([1, 2.5], ["a"], [[]], []))
def consumed(items):
    return (
        sorted(set(item for item in items), key=repr),
        sum(map(abs, items)),
        "".join(map(str, items)),
        max(map(abs, items)),
    )


class Countdown:
    def __init__(self, left, end):
        self.left, self.end = left, end

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise self.end
        self.left -= 1
        return self.left


@cases(*each(StopIteration, StopIteration(3), KeyError))
def own_iterator(end):
    return [[item for item in Countdown(length, end)] for length in range(5)]


def count_items(length, depth):
    """It is called natively, so a nested interpreter finishes the hidden frame after an exit."""
    return count_items(length, depth - 1) if depth else [item for item in Countdown(length, StopIteration)]


@cases(*each(3, 2.0, 0))
def own_iterator_in_a_callee(length):
    return [count_items(length, 5) for _ in range(3)]


def scaled(value, factor=2, *, offset=0, **others):
    return value * factor + offset, others


@cases(*each({"factor": 3}, {"offset": 1, "factor": 4}, {"factor": 4, "offset": 1}, {}, {"value": 1}, {"x": 1}, {1: 2}))
def forwarded(keywords):
    def wrapper(*args, **keywords):
        return scaled(*args, **keywords)

    return wrapper(5, **keywords), wrapper(5, offset=7)
