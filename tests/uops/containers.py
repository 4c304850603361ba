# uops: _DICT_MERGE_SMALL _DICT_UPDATE_SMALL _DICT_UPDATE_FIRST _CALL_DICT_UPDATE _CALL_DICT_KW _CALL_DICT_COPY
# uops: _CALL_LIST_OF_MEMBERS _CALL_EMPTY_FROZEN _CALL_SLICE _BINARY_OP_SUBSCR_SLICE_SUBCLASS _BUILD_SET_PLAIN
# uops: _CALL_SET_ISDISJOINT _CALL_FROZENSET_ISDISJOINT
import gc
import sys
from collections import namedtuple

from driver import cases, check, each

Row = namedtuple("Row", "x y z")


class Loud(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        print("compared")
        return str(self) == other


def shown(table):
    return table, sys.getsizeof(table), gc.is_tracked(table)


def holed():
    table = {"a": 1, "b": 2}
    del table["a"]
    return table


FIVE = dict(zip("abcde", range(5), strict=True))
TABLES = each(
    {"a": 1}, {"b": [], "a": 2}, {}, FIVE, FIVE | {"f": 5}, {1: 2}, {Loud("a"): 1}, {"x y" * 2: 1}, [("a", 1)]
)
check(lambda table: shown({**table, "a": 7}), *TABLES)
check(lambda table: shown({"a": 7, "z": [], **table}), *TABLES)
check(lambda table: shown({**holed(), **table}), *TABLES[:3])
check(lambda table: shown((lambda **rest: rest)(b=1, **table)), *TABLES)
check(lambda table: (table.update({"a": 5, "q": 6}), table.update(table), shown(table.copy())), *TABLES)
check(lambda value: shown(dict(a=value, b=2)), *each(1, []))
check(lambda value: dict({"a": 1}, b=value), *each(1))


@cases(("a",), ("b",), ("zz",), (1,), ([],), (Loud("a"),))
def virtual(key):
    table = {"a": 1, "b": 2}
    table["c"] = 3
    table["a"] += 10
    found = "b" in table, "d" in table, len(table), table.get("d"), table.setdefault("e", 4), table["c"], bool(table)
    return found, table.get(key), shown(table)


@cases((0,), (1,), (2,))
def grown(way):
    table = {}
    table["a"] = table["b"] = table["c"] = table["d"] = table["e"] = way
    if way == 1:
        table["f"] = 6
    elif way == 2:
        table["a"] = table
    return [*table], table.pop("b"), sys.getsizeof(table), len({"a": 1, "a": 2})  # noqa: F601


@cases((3,), (40,), (300,))
def filled(count):
    table = {}
    for number in range(count):
        table[f"k{number}"] = table[number if number > 20 else "a"] = number
        table.pop(f"k{number // 2}", 0)
    return shown(table), [table.get(f"k{number}") for number in range(count)]


check(lambda items: (list(items), sys.getsizeof(list(items))), *each({1, 2}, frozenset([3]), {1: 2}, "ab"))
check(lambda make: (make(), make() is make()), *each(tuple, frozenset, bytes))
check(lambda a, b: (slice(a), slice(a, b), slice(a, b, a), "abcdef"[slice(a, b)]), (1, 3), (None, "a"))
check(lambda row, a: (row[:2], row[slice(a, None)], row[:] is row), (Row(1, 2, 3), 1), (Row(1, 2, 3), -9), ([1], None))
check(lambda a, b: {a, b}, (1, 2), ("a", "a"), ("a", Loud("a")), (1, []))
OTHERS = [("a", 1), [2], {3, 4, 5}, frozenset("a"), (), ([],), (Loud("a"),), {Loud("a")}, "a", 1]
check(lambda members, other: members.isdisjoint(other), *[({"a", 3}, other) for other in OTHERS])
check(lambda members, other: members.isdisjoint(other), *[(frozenset([Loud("a"), 2]), other) for other in OTHERS[:4]])
