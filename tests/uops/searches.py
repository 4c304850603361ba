# uops: _CALL_SEARCH_STEP _CALL_HEAPIFY_FRAME _CALL_HEAPPUSHPOP_FRAME _CALL_HEAPREPLACE _CALL_BISECT_FRAME
# uops: _CALL_BISECT_KEY_FRAME _STORE_SUBSCR_HASH_FRAME _CONTAINS_OP_SET_HASH_FRAME _CALL_SET_ADD_HASH_FRAME
# uops: _CALL_FILTER _GET_ITER_FILTER _FOR_ITER_FILTER_FRAME _CALL_COLLECT_FILTER_FRAME
import bisect
import functools
import heapq
import random
import sys

from driver import cases, check, each


class Item:
    def __init__(self, rank):
        self.rank = rank

    def __repr__(self):
        return f"Item({self.rank})"

    def __lt__(self, other):
        return self.rank < other.rank if isinstance(other, Item) else NotImplemented


class Wrapped(Item):
    __lt__ = functools.partialmethod(Item.__lt__)


ITEMS = [Item(n * 5 % 13) for n in range(14)]
check(lambda heap: heapq.heapify(heap), *each(ITEMS, ITEMS[:2], ITEMS[:1], [], [*ITEMS, 1], [3, 1, 2], (2, 1)))
LONG = [Item(n * 37 % 101) for n in range(2501)]
for heap in LONG[:2500], LONG:
    (lambda heap: [heapq.heapify(heap) for _ in range(3)])(heap)
    print(hash(tuple(item.rank for item in heap)))

HEAPS = [(sorted(ITEMS), Item(5)), (sorted(ITEMS), Item(0)), ([Item(1)], Item(2)), ([], Item(1)), ([Item(1)], 2)]
PLAIN = [([1, 3, 2, 7, 4], 5), ([1, 3, 2], 1), ([1, 3, 2], 1.0), ([(1, "a"), (2, "b")], (2, "a")), ([1], "a"), ([], 1)]
check(lambda heap, item: heapq.heappushpop(heap, item), *HEAPS, *PLAIN, ([1.0, 2.0], float("nan")))
check(lambda heap, item: heapq.heapreplace(heap, item), *PLAIN)

SORTED = sorted(ITEMS + ITEMS[:3])
PLACES = [(SORTED, Item(5)), (tuple(SORTED), Item(20)), ([], Item(1)), ([0, 1], Item(1)), (SORTED, Wrapped(5))]
check(
    lambda a, x: (bisect.bisect_left(a, x), bisect.bisect(a, x), bisect.insort(a, x), bisect.insort_left(a, x)), *PLACES
)
check(lambda low, high: bisect.bisect(SORTED, Item(7), low, high), (2, 9), (9, 2), (0, 99), (-1, 3), (0, -1), (0, None))
check(
    lambda a, x, key: (bisect.bisect_left(a, x, key=key), bisect.bisect(a, x, 1, key=key)),
    (SORTED, 5, lambda item: item.rank),
    ([1, 2, 2, 3], Item(2), lambda rank: Item(rank)),
    ([1, 2, 2, 3], Wrapped(2), lambda rank: Wrapped(rank)),
    (SORTED, "a", lambda item: item.rank),
    ([1, 2], 1, None),
)
check(
    lambda a, x: (bisect.insort(a, x, key=lambda n: n // 10), bisect.insort_left(a, x + 1, key=lambda n: n // 10)),
    ([5, 15, 25], 12),
    ([], 1),
    ((1, 2), 1),
    ([1, "a"], 1),
)


class Key:
    def __init__(self, value, hashed):
        self.value, self.hashed = value, hashed

    def __repr__(self):
        return f"Key({self.value})"

    def __hash__(self):
        return self.hashed

    def __eq__(self, other):
        return self.value == getattr(other, "value", other)


class Members(set):
    def __hash__(self):
        raise TypeError("unfit")


KEYS = each(Key(1, 1), Key(2, 1), Key(9, 9), Key(1, 2**70), Key(1, None), Members([1]), 1)
check(lambda key: (key in {1, Key(3, 1)}, key not in frozenset([Key(2, 1), frozenset([1])])), *KEYS)


@cases(*[(table, *key) for table in ({}, {1: 0, Key(3, 1): 0}, {"a": 0}) for key in KEYS[:5]])
def store(table, key):
    table[key] = 1
    table[key] = 2
    return sys.getsizeof(table)


check(lambda members, key: members.add(key), *[({1, Key(3, 1)}, *key) for key in KEYS])


def churn(rng, hashes, count):
    """The order and the size of a table show where each key was put, and when the table was rebuilt."""
    table, members, shapes = {}, set(), []
    for _ in range(count):
        value = rng.randrange(len(hashes))
        key = Key(value, hashes[value])
        if key in members and rng.random() < 0.8:
            members.remove(key)
            del table[key]
        else:
            members.add(key)
            table[key] = value
        shapes.append((*[it.value for it in members], *table.values(), sys.getsizeof(table), sys.getsizeof(members)))
    return hash(tuple(shapes))


rng = random.Random(2)
for size in 2, 3, 12, 90:
    for hashes in (
        [7] * size,
        [rng.randrange(40) for _ in range(size)],
        [rng.getrandbits(64) - 2**63 for _ in range(size)],
    ):
        print(churn(rng, hashes, 250))
many = set()
for number in range(80_000):
    many.add(Key(number, number * 7919))
print(sys.getsizeof(many), hash(tuple(key.value for key in many)))


def halting(item):
    if item == 3:
        raise StopIteration
    return 6 // (item + 1) & 1


def given(items):
    yield from items


SOURCES = each([0, 1, 2, 5], (), [1, 3, 5], [1, -1], range(3), {1: 0, 0: 1}, b"\0\1", {1, 2}, 5)
check(lambda items: [item for item in filter(halting, items)], *SOURCES)
check(lambda items: [item for item in filter(None, given(items))], *SOURCES[:3], SOURCES[-1])
check(lambda test: [item for item in filter(test, ["1", "", "a"])], *each(lambda x: x, None, str.isdigit, bool, 1))
for consume in list, tuple, set, sorted, sum, max:
    check(lambda items, consume=consume: consume(filter(halting, items)), *SOURCES[:4])
check(lambda items: "-".join(filter(None, items)), *each(["a", "", "b"], [1]))


@cases(([1, 0, 2, 0, 4],))
def resumed(items):
    rest = filter(None, items)
    for first in rest:
        break
    return first, next(rest), list(rest), list(rest)
