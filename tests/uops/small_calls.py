# uops: _CALL_BIT_LENGTH _CALL_INDEX _CALL_STR_ENCODE _CALL_BYTES_DECODE _CALL_CONTAINER_SUBCLASS _CALL_BUILTIN_EX
# uops: _GET_ITER_LIST_SUBCLASS _GET_ITER_TUPLE_SUBCLASS _CALL_UNBOUND_LIST_FRAME _CALL_UNBOUND_DICT_FRAME
# uops: _CREATE_INIT_FRAME_EX_KW _CREATE_NEW_FRAME_EX _CALL_ROUND_PLACES
import enum
import operator
import random
import struct
import sys

from driver import cases, check, each

check(lambda n: (n.bit_length(), operator.index(n) is n), *each(0, 1, -255, 2**40, -(2**63), 2**64, True, 1.5))
FLOATS = [2.675, -0.125, 0.5, 2.5, -0.0, -1e-9, 1e-30, 5e-324, 2.0**52 - 0.5, 1e300, float("inf"), float("nan"), 7]
check(lambda x: (round(x, 0), round(x, 2), round(x, 15)), *each(*FLOATS))
check(lambda places: round(1234.5678, places), *each(1, -1, 16, 2**70, None, True))
rng = random.Random(3)
samples = [rng.uniform(-1, 1) * 10 ** rng.randint(-8, 14) for _ in range(3000)] + [n / 2000 for n in range(2000)]
print(hash(tuple(round(x, places) for x in samples for places in (0, 1, 2, 3, 7, 12))))
check(lambda text: float(text), *each("inf", "-inf", "Infinity", "-Inf", " inf", "infinit", "1e999"))
OPTIONS = [(), ("ascii",), ("utf-8", "surrogatepass"), ("utf-16",), ("utf-8", "unknown"), (None,)]
for text in "abc", "a", "", "\xe9":
    check(lambda text, options: text.encode(*options), *[(text, options) for options in OPTIONS[:2]])
check(lambda text: (text.encode(), text.encode() is text.encode()), *each("abc", "a", "", "\xe9", "\ud800"))
check(lambda data: (data.decode(), data.decode() is data.decode()), *each(b"abc", b"a", b"", b"\xc3\xa9", b"\xff"))
check(lambda name: ("ab".encode(name), b"ab".decode(name)), *each("ascii", "latin1", "utf-16", "unknown", None))
check(lambda errors: ("ab".encode("utf-8", errors), b"ab".decode("ascii", errors)), *each("ignore", "unknown", 1))
check(lambda n: (struct.pack("<B", n), struct.pack("b", n) is bytes([n])), *each(7, 200, 256))
for layout in "<b", ">H", "!i", "<I", ">q", "Q", "<xB", "2B", "B0s":
    check(lambda n, layout=layout: struct.pack(layout, n), *each(1, -1, 2**31, True))
check(lambda a, b: (a + b, a + b is a, a + b is b), (b"ab", b"c"), (b"", b"cd"), (b"ab", b""))
check(lambda a, b: [(x, y) for x, y in zip(a, b)] + [next(iter(a), None)], (b"ab\xff", [1, 2, 3, 4]), (b"", "a"))  # noqa: B905


class Items(list):
    pass


class Row(tuple):
    pass


class Backwards(list):
    def __iter__(self):
        return reversed(self)


class Table(dict):
    pass


class Filled(list):
    def __init__(self):
        self.append(1)


check(lambda cls: (cls(), type(cls()).__name__), *each(Items, Table, type("Members", (set,), {}), Filled, Row))
check(lambda items: [item for item in items], *each(Items([1, 2]), Row([1, 2]), Backwards([1, 2]), Items()))
check(
    lambda items: (list.append(items, 1), list.copy(items), list.insert(items, 0, 2), list.pop(items)),
    *each([0], Items(), (0,)),
)
check(lambda table, key: (dict.get(table, key, 0), dict.pop(table, key)), (Table(a=1), "a"), ({}, []), ([], 1), ({}, 1))
check(lambda items: list.append(items), ([],))
check(
    lambda function, args: function(*args),
    *[(operator.add, args) for args in ([1, 2], (1, 2), [1], range(2), 1)],
    (len, ["ab"]),
    (lambda a: a, [1]),
)


@cases(*[(list(range(size)), index) for size in (1, 2, 9) for index in (0, -1)])
def room(items, index):
    sizes = []
    while items:
        sizes += items.pop(index), sys.getsizeof(items), sys.getsizeof(items[1:]), sys.getsizeof(items.copy())
    for item in range(18):
        items.append(item)
        sizes.append(sys.getsizeof(items))
    return sizes, sys.getsizeof(items)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2**40


class Name(str):
    pass


MEMBERS = {Level.LOW, 2**40, Name("a"), "b", Items}
check(
    lambda key: (key in MEMBERS, dict.fromkeys(MEMBERS, 1).get(key)),
    *each(
        Level.LOW, Level.HIGH, 1, 2**40, 2**40 + 2**61 - 1, float(2**40), Name("a"), Name("b"), Name("c"), Items, Row
    ),
)


class Point:
    def __init__(self, x, y=0, **rest):
        self.x, self.y, self.rest = x, y, rest

    def __repr__(self):
        return f"Point{self.x, self.y, self.rest}"


class Maker:
    def __new__(cls, *args, **named):
        return object.__new__(Made) if named.get("y") else (args, named)


class Made(Maker, Point):
    pass


CALLS = [((1,), {"y": 2}), ([1, 2], {"z": 3}), ((1,), {}), ((1,), {"x": 2}), ((), {"y": 1}), ((1,), {1: 2})]
for cls in Point, Maker:
    check(lambda args, named, cls=cls: cls(*args, **named), *CALLS)
    check(lambda args, cls=cls: cls(*args), *each((1, 2), [1], ()))
