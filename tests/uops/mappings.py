# uops: _BINARY_OP_SUBSCR_DICT _BINARY_OP_SUBSCR_DEFAULTDICT _BINARY_OP_SUBSCR_MISSING_FRAME _STORE_SUBSCR_DICT
# uops: _DELETE_SUBSCR_DICT _CALL_DICT_GET _CALL_DICT_SETDEFAULT _CALL_DICT_POP _CONTAINS_OP_DICT _BUILD_MAP_PLAIN
# uops: _BUILD_MAP _DICT_UPDATE _MAP_ADD_PLAIN _CONTAINS_OP_SET _CALL_SET_ADD _CALL_SET_DISCARD _CALL_SET_REMOVE
# uops: _SET_ADD_PLAIN _SET_ADD _SET_UPDATE _BUILD_SET _CALL_EMPTY
from collections import Counter, OrderedDict, defaultdict

from driver import cases, check, each


class LikeOne:
    def __hash__(self):
        return 1

    def __eq__(self, other):
        print("eq")
        return other == 1

    def __repr__(self):
        return "LikeOne()"


class Plain:
    pass


BIG = (1 << 61) - 1
KEYS = [
    0,
    1,
    1.0,
    True,
    -1,
    -2,
    BIG,
    BIG + 1,
    -BIG - 1,
    1 << 70,
    "a",
    b"a",
    (1, 2),
    (1.0, 2),
    (-1, BIG),
    (),
    LikeOne(),
    [],
]
TABLE = {
    1: "one",
    -2: "minus two",
    0: "zero",
    -BIG - 1: "low",
    "a": "text",
    (1, 2): "pair",
    (-1, BIG): "far",
    (): "empty",
}

check(lambda key: (key in TABLE, TABLE.get(key), TABLE.get(key, 0), TABLE[key]), *each(*KEYS))
check(lambda key, members=frozenset(TABLE): key in members, *each(*KEYS, {1}))
RECORDS = [{"a": 1, "b": 2}, {"b": 3, "a": 4}, {"a": 5}, {"b": 6, 0: 7}, dict.fromkeys("cdefghib", 8)]
check(lambda record: (record.get("a"), record["b"], record.pop("b"), record.get("b")), *each(*RECORDS))
check(
    lambda table: (1 in table, "a" in table),
    *each({1: 1}, {LikeOne(): 1}, {1.0: 1}, {BIG + 1: 1}, {"a": 1}, {LikeOne()}, {True}),
)
check(lambda a, b: {a: 1, b: 2, "c": 3}, ("a", "a"), (1, 2), (1, LikeOne()), ([], 1))
check(lambda a: {**a, "z": 1}, *each({"a": 1}, 3, OrderedDict(z=2)))
check(lambda a: (len({a, 1}), len({*a}), len({x for x in a})), *each((1, 2), (LikeOne(),), ((), []), 1))
check(lambda items: {x: x for x in items}, *each([1, 2, 1], [1, LikeOne()], [[]]))
check(lambda cls: cls(), *each(list, dict, set, int, float, str))


@cases(({}, "k"), ({"k": 1}, "k"), ({1: 1}, LikeOne()), (OrderedDict(a=1), (1, 2)), (Counter(), 5), ({}, []))
def update(table, key):
    seen = table.setdefault(key, 7), table.pop(key), table.pop(key, None)
    table[key] = 1
    table[key] += 1
    table["last"] = table[key]
    del table[key]
    return seen, len(table), table.pop(key, 0)


@cases(*each(*[defaultdict(f) for f in (list, int, set, float, dict, None, str)], Counter(), {}))
def missing(table):
    return table["a"], table["a"] is table["a"], table[1, 2], len(table)


@cases((set(), 1), ({1}, 1.0), ({1}, LikeOne()), ({"a"}, (1, 2)), (set(), {1}), (frozenset(), 1))
def members(items, key):
    items.add(key)
    size = len(items)
    items.remove(key)
    items.discard(key)
    items.add(key)
    items.discard(key)
    return size, key in items


@cases(*each(100, 70_000))
def large(count):
    table, seen = {}, set()
    for i in range(count):
        table[i * 1024] = table[i, -i] = i
        seen.add(i * 1024)
        if i % 3 == 0:
            del table[i // 3 * 1024]
            seen.discard(i // 3 * 1024)
    return sum([(i * 1024 in table) + (i * 1024 in seen) + table[i, -i] for i in range(count)])


@cases(())
def instance_dict():
    owner = Plain()
    owner.a = 1
    table = owner.__dict__
    table["a"] += 1
    before = owner.a
    table["b"] = 5
    owner.a = 9
    return before, owner.b, table["a"], "c" in table, table.pop("a"), hasattr(owner, "a")
