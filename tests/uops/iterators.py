# uops: _FOR_ITER_BUILTIN _GET_ITER_BUILTIN _CALL_ITER _CALL_NEXT _CALL_ENUMERATE _CALL_ZIP _CALL_REVERSED
# uops: _CALL_DICT_KEYS _CALL_DICT_VALUES _CALL_DICT_ITEMS
from collections import Counter, OrderedDict

from driver import cases, check, each


class Mortal:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        print("del", self.name)


def with_holes(keys):
    table = dict.fromkeys(keys, 0)
    for key in keys[0], keys[2], keys[3], keys[-1]:
        del table[key]
    return table


ITERABLES = each([1, 2, 3], (1, 2), "abc", "é€", range(5, 0, -2), {"a": 1, 2: 3}, [], {4}, OrderedDict(a=1), 5)

check(lambda items: [pair for pair in enumerate(items)], *ITERABLES)
check(lambda items: [(i, a, b) for i, (a, b) in enumerate(zip(items, "xy"), 5)], *ITERABLES)
check(lambda start: [i for i, _ in enumerate("abc", start)], *each(0, -1, (1 << 63) - 2, 1 << 70, True, "a"))
check(
    lambda items: [x for x in reversed(items)], *each([1, 2, 3], [], range(3), range(9, 0, -4), range(0), (1, 2), "ab")
)
check(
    lambda items: [x for x in reversed(items)],
    *each(range(1 - (1 << 63), 5 - (1 << 63), 3), range(2, 1 << 62, 1 << 60)),
)
check(lambda items: [type(it).__name__ for it in (iter(items), enumerate(items), zip(items))], *ITERABLES)
check(lambda items: (list(enumerate(items, 1)), list(zip(items, items)), iter(items).__reduce__()[1:]), *ITERABLES)
check(lambda d: (d.keys(), d.values(), d.items(), list(iter(d.items()))), *each({1: 2}, {}, Counter("aab")))


@cases(*each("abcdefg", range(7), range(300)))
def views(keys):
    table = with_holes(keys)
    return [k for k in table], [v for v in table.values()], [(k, v) for k, v in table.items()]


@cases(*ITERABLES)
def shared(items):
    first = iter(items)
    pairs = [pair for pair in zip(first, first)]
    second = iter(items)
    return pairs, next(second, "end"), [pair for pair in zip(second, "")], next(second, "end"), next(first, "end")


@cases(([1, 2], [3, 4]), ([1], [2, 3]), ([1, 2], [3]))
def strict(a, b):
    return [pair for pair in zip(a, b, strict=True)]


@cases(*each("grow", "shrink", "swap", "assign"))
def changed_dict(how):
    table = {1: 1, 2: 2, 3: 3}
    seen = []
    for key, value in table.items():
        seen.append((key, value))
        if how in ("shrink", "swap"):
            del table[key]
        if how in ("grow", "swap"):
            table[key + 10] = 0
        if how == "assign":
            table[3] = key * 100
    return seen


@cases(*each(0, 1, 2))
def changed_list(how):
    items = [1, 2, 3, 4]
    forward, backward = enumerate(items), reversed(items)
    seen = []
    for pair in forward:
        seen.append(pair)
        if how == 1:
            items.pop()
    for item in backward:
        seen.append(item)
        if how == 2:
            del items[:2]
    items.append(5)
    return seen, list(forward), list(backward)


@cases(())
def lifetimes():
    for index, item in enumerate([Mortal(name) for name in "abcd"]):
        print(index)
    for item, _ in zip([Mortal(name) for name in "efg"], range(2)):
        print(item.name)
    print("done")
