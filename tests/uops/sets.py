# uops: _COMPARE_OP_SETS _BINARY_OP_SETS _CALL_SET_ALGEBRA _CALL_FROZENSET_ALGEBRA _CALL_EXTREME_MEMBER
# uops: _CALL_DICT_SETDEFAULT_HASH_FRAME _CALL_DICT_POP_HASH_FRAME _CALL_SET_DISCARD_HASH_FRAME
# uops: _CALL_SET_REMOVE_HASH_FRAME _CALL_REMOVAL_STEP
import gc
import random
import sys

from driver import check, each

asked = []


class Key:
    def __init__(self, value, hashed):
        self.value, self.hashed = value, hashed

    def __repr__(self):
        return f"Key({self.value})"

    def __hash__(self):
        return self.hashed

    def __eq__(self, other):
        asked.append(self.value)
        return self.value == getattr(other, "value", other)


class Members(set):
    def __hash__(self):
        raise TypeError("unfit")

    def __rand__(self, other):
        return "reflected"


def shape(made, *operands):
    return made, sys.getsizeof(made), gc.is_tracked(made), [made is it for it in operands]


def noted(result):
    notes = asked[:]
    asked.clear()
    return result, notes


PAIRS = [
    ({1, 2}, {1, 2, 3}),
    (frozenset({1, 2}), {1.0, 2}),
    ({(1, 2), 9}, frozenset({(1, 2)})),
    (set(), frozenset()),
    ({1, 2}, {Key(1, 1), 2}),
    ({Key(1, 5), Key(2, 5)}, {0, 1, 2}),
    ({1}, Members({1})),
    ({1}, [1]),
]
check(lambda a, b: noted((a == b, a != b, a <= b, a < b, a >= b, a > b)), *PAIRS)
check(lambda a, b: noted((a & b, b & a, a | b, b | a, a - b, b - a)), *PAIRS)
check(lambda a, b: noted((a.issubset(b), a.issuperset(b), a.union(b), a.intersection(b), a.difference(b))), *PAIRS)
check(lambda a: [shape(it, a) for it in (a & a, a | a, a - a, a.union(a))], *each({1, 9}, frozenset({1}), frozenset()))
check(
    lambda a: (min(a), max(a)),
    *each({3, -1, 2**70}, frozenset({1.5, 1}), {(1, 2), (1, 1)}, {"b"}, set(), {1, None}, {Key(1, 1), 2}),
)


def combine(rng, span, count):
    """The order and the size of a set show where each member was put."""
    shapes = []
    for _ in range(count):
        a, b = ({rng.randrange(span) * 8 - 2 for _ in range(rng.choice((0, 1, 3, 6, 20, 90)))} for _ in "ab")
        for member in list(a)[:: rng.choice((2, 7, 100))]:
            a.remove(member)
        made = a & b, a | b, a - b, b - a, frozenset(a) - b
        shapes.append((*map(tuple, made), *map(sys.getsizeof, made), a <= b, a > made[0], a == made[1]))
    return hash(tuple(shapes))


rng = random.Random(3)
print([combine(rng, span, 300) for span in (4, 40, 200)])

KEYS = Key(1, 1), Key(2, 1), Key(9, 9), Key(1, None), Members([1]), 1
TABLES = [(table, key) for table in ({1: 0, Key(3, 1): 5}, {}, {"a": 0}) for key in KEYS[:4]]
check(lambda table, key: noted((table.setdefault(key), table.setdefault(key, 7), sys.getsizeof(table))), *TABLES)
check(lambda table, key: noted((table.pop(key, 7), table.pop(key, 8))), *TABLES)
check(lambda table, key: noted(table.pop(key)), *TABLES[:5])
check(lambda name: {"a": 1, "b": 2}.pop(Key(name, hash(name))), ("a",), ("c",))
check(lambda members, key: noted(members.discard(key)), *[({1, Key(3, 1), frozenset([1])}, key) for key in KEYS])
check(lambda members, key: noted(members.remove(key)), *[({1, Key(3, 1), frozenset([1])}, key) for key in KEYS])


def churn(rng, hashes, count):
    table, members, shapes = {}, set(), []
    for _ in range(count):
        value = rng.randrange(len(hashes))
        key = Key(value, hashes[value])
        if rng.random() < 0.5:
            members.discard(key)
            found = table.pop(key, -1)
        else:
            members.add(key)
            found = table.setdefault(key, value)
        sizes = sys.getsizeof(table), sys.getsizeof(members)
        shapes.append((found, *[it.value for it in members], *table.values(), *sizes))
    return hash(tuple(shapes)), hash(tuple(noted(0)[1]))


for size in 3, 12, 90:
    print(churn(rng, [7] * size, 200), churn(rng, [rng.getrandbits(64) - 2**63 for _ in range(size)], 200))
