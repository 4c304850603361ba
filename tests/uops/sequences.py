# uops: _BINARY_SLICE_PLAIN _BINARY_OP_SUBSCR_SLICE _BINARY_SLICE _BUILD_SLICE _STORE_SLICE_LIST _STORE_SLICE
# uops: _STORE_SUBSCR_LIST_SLICE _DELETE_SUBSCR_LIST_SLICE _DELETE_SUBSCR_LIST_INT _LIST_EXTEND_PLAIN _LIST_EXTEND
# uops: _CALL_LIST_APPEND _CALL_LIST_EXTEND _CALL_LIST_POP _CALL_LIST_INSERT _CALL_LIST_REVERSE _CALL_LIST_COPY
# uops: _CALL_LIST_1 _CALL_TUPLE_1 _BINARY_OP_INPLACE_ADD_LIST _BINARY_OP_ADD_LIST _BINARY_OP_ADD_TUPLE _LIST_TO_TUPLE
# uops: _CONTAINS_OP_SEQUENCE _CALL_LIST_INDEX _CALL_LIST_REMOVE _CALL_HEAPPUSH _CALL_HEAPPOP _CALL_DEQUE_METHOD
# uops: _BINARY_OP_SUBSCR_DEQUE _TO_BOOL_DEQUE _CALL_LEN_DEQUE _CALL_BYTEARRAY_APPEND _LOAD_ATTR_TUPLE_FIELD
# uops: _CALL_TUPLE_NEW _CREATE_NEW_FRAME _GUARD_TOS_TUPLE_SUBCLASS _LOAD_ATTR_BOUND_BUILTIN _COMPARE_OP_PLAIN
# uops: _UNPACK_EX_LIST _UNPACK_EX_TUPLE _UNPACK_EX _COMPARE_OP_INT_TUPLE _CONTAINS_OP_RANGE _CONTAINS_OP_LITERALS
import heapq
from collections import deque, namedtuple

from driver import cases, check, each


class Noisy:
    def __init__(self, rank=0):
        self.rank = rank

    def __eq__(self, other):
        print("eq")
        return True

    def __lt__(self, other):
        print("lt")
        return self.rank < other.rank

    def __repr__(self):
        return f"Noisy({self.rank})"


class Mortal:
    def __del__(self):
        print("del")


class Stack(list):
    pass


class Odd(list):
    def __getitem__(self, index):
        return "odd"

    def append(self, item):
        return "odd"


NAN = float("nan")
BOUNDS = [(1, 3), (-2, None), (None, -9), (3, 1), (9, 99), (1 << 70, None), (1.0, 2)]
for sequence in [1, 2, 3, 4], (1, 2, 3, 4), "abcd", b"abcd":
    check(lambda s, a, b: s[a:b], *[(sequence, *bounds) for bounds in BOUNDS], (Odd(), 0, 1))
check(lambda s, k: (s[1:], s[::-1], s[k::k]), ([1, 2, 3], 1), ([1, 2], -1), ("abc", -1), ((1, 2), 0), (range(4), 2))
check(lambda s, k: s[k::-1], *[([1, 2, 3], k) for k in (0, 2, 3, -1, 1 << 70)])
check(lambda s: (s[:] is s, tuple(s) is s, list(s), (*s, 1), [*s]), *each((1, 2), [1, 2], "ab", Stack([1]), 3))
check(
    lambda a, b: (a + b, a < b, a == b), ([1], [2]), ((1, "a"), (1, "b")), ((NAN,), (NAN,)), ((1,), [1]), ((1,), ("",))
)
check(lambda a, b: (a == b, a <= b), ((1, 2.0), (1.0, 2)), ((2**53 + 1,), (2.0**53,)), ((Noisy(),), (Noisy(),)))


@cases(
    ([1, 2, 3], 1, 2, [7, 8]),
    ([1, 2, 3], -1, 0, ()),
    ([[], 2], 0, 1, [3]),
    ([1], 0, 1, "ab"),
    (bytearray(2), 0, 1, b""),
)
def splice(items, start, stop, new):
    items[start:stop] = new
    items[:1] = items
    del items[1:2]
    del items[0]


@cases(())
def splice_finalizes():
    items = [Mortal(), Mortal(), Mortal(), Mortal()]
    items[:1] = []
    print("sliced")
    del items[0]
    print("deleted")
    items.pop()
    print("popped")


@cases(([1, 2, 3], 0), ([1], -2), (Stack([1, 2]), 1), (Odd([1]), 0), ([], 9), (list(range(40)), True))
def methods(items, index):
    append = items.append
    first = items[index]
    append(5)
    items.extend((6, 7))
    items += [8]
    items.insert(index, 9)
    items.reverse()
    return first, items.pop(), items.pop(index), items.copy(), len(items)


SEARCHES = [
    ([1, 2], 2),
    ((1, 2.0), 2),
    ([True], 1),
    (["a", None], None),
    ([NAN], NAN),
    ([1, Noisy()], 3),
    ([(1, 2)], (1, 2)),
]
check(lambda s, x: (x in s, x not in s, s.index(x), s.remove(x)), *SEARCHES, ([], 1), ([b"a"], "a"))


@cases(
    *each(
        [5, 3, 8, 3.0, 1, 9, 1.0, 4],
        [(2, "b"), (1, "z"), (2, "a")],
        [2.0, NAN, 1.0],
        [(1, Noisy(2)), (1, Noisy(1))],
        [1, "a"],
    )
)
def heap(items):
    queue = []
    for item in items:
        heapq.heappush(queue, item)
    states = [queue[:]]
    while queue:
        states.append((heapq.heappop(queue), queue[:]))
    return states


check(lambda queue: heapq.heappop(queue), *each([3, 1, 2], [], (1,)))


@cases(*each(deque([1, 2]), deque([1], maxlen=1), deque(maxlen=0), deque(), [1]))
def queue(items):
    items.append(3)
    items.appendleft(4)
    return len(items), items[-1], items.pop(), items.popleft(), not items, items.pop()


check(lambda data, byte: data.append(byte), (bytearray(), 1), (bytearray(b"a"), 256), (bytearray(), "a"))

Point = namedtuple("Point", "x y", defaults=[0])


class Checked(Point):
    __slots__ = ()

    def __init__(self, x, y):
        print("init")


class Other:
    def __new__(cls, x, y):
        return Initialized.__new__(Initialized, x, y) if x else (x, y)


class Initialized(Other):
    def __new__(cls, x, y):
        return object.__new__(cls)

    def __init__(self, x, y):
        self.x = self.y = y


@cases((Point, 1), (Checked, 1), (Other, 1), (Other, 0))
def named(cls, x):
    point = cls(x, y=2.5)
    total = point.x + cls(x, 3).y
    a, b = point
    return total, a, b, point[0], len(point), point, {point: 1}[x, 2.5]


@cases(*each([1, 2, 3, 4, 5], (1, 2, 3), [1, 2], "abcd"))
def starred(items):
    first, *middle, last_but_one, last = items
    return first, middle, last_but_one, last


TRIPLES = [(1, 2, 3), (1, 2, 4), (1, 1, 9), (2, 0, 0), (1, 2), (1, 2, 3.0)]
check(lambda a, b=(1, 2, 3): (a == b, a != b, a < b, a >= b, {b: 1}.get(a)), *each(*TRIPLES))
check(lambda x, step: (x in range(2, 5, step), x not in range(9)), (2, 1), (5, 1), (1, 1), (3, 2), (3.0, 1))
check(
    lambda x: (x in (1, 2000), x not in ("a", "", "abcdefghi")),
    *each(1, 2000, 3, 1.0, 1 << 70, "", "abcdefghi", "abcdefghx"),
)
