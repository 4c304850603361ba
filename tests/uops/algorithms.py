# uops: _CALL_SORTED_FRAME _CALL_SORT_FRAME _CALL_SORTED _CALL_SORTED_KW _CALL_SORT _CALL_SORT_KW _CALL_ALGORITHM_STEP
# uops: _CALL_HEAPPUSH_FRAME _CALL_HEAPPOP_FRAME _COMPARE_OP_SHARED_FRAME _CALL_REDUCE_FRAME _CALL_ANY_FRAME
# uops: _CALL_ALL_FRAME _CALL_EXTEND_FRAME _BINARY_OP_SUBSCR_HASH_FRAME _CALL_DICT_GET_HASH_FRAME
# uops: _CONTAINS_OP_HASH_FRAME _CALL_HASH
import functools
import heapq
import math
import random
import sys
from datetime import timedelta
from operator import attrgetter, itemgetter

from driver import cases, check, each

LISTS = each(
    [3, 1, True, 2, 1],
    [0.0, -0.0, 2.5, -math.inf, 0.0],
    ["b", "\xe9", "a", ""],
    [(1, "b"), (0, "z"), (1, "a")],
    [1.0, math.nan, 0.5, 5e-324],
    [2, 1.5, 2**70],
    [1, "a", 0],
    [],
    (2, 1),
)
check(lambda items: (sorted(items), sorted(items, reverse=True), sys.getsizeof(sorted(items))), *LISTS)
check(lambda items: (items.sort(reverse=True), items[:], items.sort()), *LISTS[:3], LISTS[6])
check(lambda items: sorted(items, key=lambda x: x, reverse=True), *LISTS, ({2: 1, 1: 2},), (5,))
check(lambda items: items.sort(key=lambda x: -x), *LISTS)
check(
    lambda key, reverse: sorted([2, -3, 1], reverse=reverse, key=key), (abs, False), (None, True), (1, False), (None, 1)
)
check(lambda items: sorted(items, key=lambda x: x % 7), ([n * 37 % 1001 for n in range(700)],))


class Item:
    def __init__(self, rank):
        self.rank, self.name = rank, str(rank)

    def __repr__(self):
        return f"Item({self.rank})"

    def __lt__(self, other):
        return self.rank < other.rank if isinstance(other, Item) else NotImplemented


class Eager(Item):
    def __gt__(self, other):
        return self.rank < other.rank


ITEMS = [Item(n * 5 % 7) for n in range(9)]
ROWS = [(2, "a"), (1, "b"), (2, "A")]
check(
    lambda items, key: (sorted(items, key=key), items.sort(key=key, reverse=True)),
    *[(ITEMS, attrgetter(*names)) for names in (["rank"], ["name", "rank"], ["rank.real"], ["none"])],
    *[(ROWS, itemgetter(*keys)) for keys in ([0], [-1, 0], [2])],
    ([{"a": 2}, {"a": 1}], itemgetter("a")),
    # Nothing else holds the parts of these keys.
    ([complex(n % 3, -n) for n in range(9)], attrgetter("real", "imag")),
    ([timedelta(1000 + n % 3, 5000 - n) for n in range(9)], attrgetter("days", "seconds")),
)

rng = random.Random(1)
STARTS = ["", "\0", "a", "a\0", "abcdefg", "abcdefgh", "abcdefgi", "\x7f" * 8]
for ends in ["", "\0", "a", "b"], ["", "z", "\xe9", "\u2603"]:
    rows = [
        (rng.choice(STARTS) + rng.choice(ends), rng.randint(-2, 2), rng.choice([0.0, -0.0, -1.5])) for _ in range(60)
    ]
    for parts in (0,), (0, 1), (1, 0), (2, 1, 0):
        check(
            lambda rows, key: (sorted(rows, key=key), sorted(rows, key=key, reverse=True)), (rows, itemgetter(*parts))
        )
LINES = [(f"line {n:03}", n) for n in range(140)]
check(lambda rows: sorted(rows, key=itemgetter(0)), *each(rng.sample(LINES, 140), [*LINES, ("a", 0)], [*LINES, (1, 0)]))
check(lambda items: sorted(items, key=lambda _: ()), ([2, 1, 3],))
check(
    lambda items: sorted(items), *each(rng.sample(range(40), 40), [*range(40), 7], [*range(9, 0, -1)], [*"badcfehgji"])
)

KINDS = [type("Kind", (Item,), {})(n * 5 % 11) for n in range(12)]


@cases((ITEMS,), (KINDS,), ([*KINDS, Eager(3), Item(4), Eager(0), Item(9)],), ([*ITEMS, 1],), ([Item(1)],))
def heap_sort(items):
    heap = []
    for item in items:
        heapq.heappush(heap, item)
    shape = heap[:], heapq.heapreplace(heap, Item(6)), heap[:]
    return shape, [heapq.heappop(heap) for _ in items], heapq.heappop(heap) if len(items) == 1 else None


SEQUENCES = each([1, 2, 3], (), ["a", 1], range(4), [5], 7)
check(lambda items: functools.reduce(lambda a, b: a * 2 + b, items), *SEQUENCES)
check(lambda items: functools.reduce(lambda a, b: a + [b], (x for x in items), []), *SEQUENCES[:3])


def given(items):
    yield from items


check(lambda items: (any(given(items)), all(map(lambda x: x, items))), *each([0, 1], [], [1, "a"], [0, None], 5))


@cases(([], [1, 2]), ([], []), ([1] * 5, range(20)), ([1] * 40, [2]), ([], range(9)), ([1], 5))
def extended(target, items):
    return target.extend(given(items)), sys.getsizeof(target)


class Key:
    def __init__(self, hashed, value=0):
        self.hashed, self.value = hashed, value

    def __repr__(self):
        return f"Key({self.hashed}, {self.value})"

    def __hash__(self):
        return self.hashed

    def __eq__(self, other):
        return self.value == getattr(other, "value", other)


TABLE = {Key(1): "a", Key(1, 1): "b", Key(9, 1): "c", Key(-1): "d", Key(2**70): "e", Key(-(2**64)): "f", 3: "g"}
KEYS = each(Key(1), Key(1, 1), Key(1, 2), Key(9, 1), Key(-2), Key(2**70), Key(-(2**64)), Key(3, 3), Key(True), Key("a"))
check(lambda key: TABLE[key], *KEYS)
check(lambda key: (TABLE.get(key), TABLE.get(key, 0), key in TABLE, key not in TABLE, key in {}), *KEYS[:3], KEYS[-1])
for hashed in 1, -2, 2**62 + 12345:
    crowded = {Key(hashed, value): value for value in range(150)}
    del crowded[Key(hashed, 20)]
    print([crowded.get(Key(hashed, value)) for value in range(152)])
check(lambda value: hash(value) == hash(value[:]), *each("ab", (1, "a", (2.5, None)), (), ([],), (Key(1),)))
check(lambda a, b: hash((a, b)), (1, -1), (2**61, 2**70), (1.5, Key(4)))
