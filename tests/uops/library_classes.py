# uops: _CALL_PARTIAL_FRAME _CALL_PARTIAL_FRAME_KW _CALL_ATTRGETTER _CALL_ATTRGETTER_CACHED _CALL_ITEMGETTER
# uops: _CALL_LIBRARY_METHOD _CALL_MOVE_TO_END _CALL_GET_IDENT _FOR_ITER_CHAIN _FOR_ITER_ISLICE _GET_ITER_ADAPTER
# uops: _CALL_BISECT _CALL_MATCH_METHOD _BINARY_OP_SUBSCR_MATCH _LOAD_ATTR_LAST_GROUP _CALL_STRUCT _CALL_STRUCT_METHOD
# uops: _CALL_TIMEDELTA _CALL_TIMEDELTA_KW _CALL_DATE _BINARY_OP_DATES _COMPARE_OP_DATES _LOAD_ATTR_DATE_PART
# uops: _CALL_DATE_METHOD
import bisect
import contextvars
import gc
import io
import math
import re
import struct
import sys
import threading
from collections import OrderedDict, defaultdict, namedtuple
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain, islice
from operator import attrgetter, itemgetter

from driver import cases, check, each

Row = namedtuple("Row", "x y")


class Point:
    def __init__(self, x):
        self.x, self.y = x, Row(1, 2)

    def __repr__(self):
        return "Point"

    def gather(self, *args, **named):
        return self.x, args, named


class Slotted:
    __slots__ = ("x", "y")

    def __init__(self):
        self.x = 5

    def __repr__(self):
        return "Slotted"


class Computed(Point):
    x = property(lambda self: 9, lambda self, value: None)


def gather(a, b=2, *rest, c=3):
    return a, b, rest, c


PARTIALS = [partial(gather), partial(gather, 1, 2), partial(gather, c=4), partial(gather, a=1), partial(max, 3)]
Placeholder = getattr(sys.modules["functools"], "Placeholder", None)
PARTIALS += [partial(gather, Placeholder, 7), partial(Point(1).gather, 2, k=3), partial(Point(1).gather)]
check(lambda call: call(5), *each(*PARTIALS))
check(lambda call: call(5, c=6), *each(*PARTIALS))


@cases((partial(gather, c=1),))
def changed_partial(call):
    results = []
    for step in range(6):
        results.append(call(step))
        if step == 2:
            call.keywords["b"] = 8
        elif step == 4:
            call.__setstate__((gather, (9,), {}, None))
    return results


def tracked(value):
    return value, gc.is_tracked(value)


gc.disable()
OWNERS = [Point(1), Slotted(), Row(3, 4), Computed(1), 7]
check(
    lambda get, owner: tracked(get(owner)),
    *[(attrgetter("x"), it) for it in OWNERS],
    (attrgetter("y.x", "x"), Point(2)),
)
MANY = [type("Kind", (Point,), {})(number) for number in range(9)]
check(lambda get: [get(owner) for owner in MANY * 3], *each(attrgetter("x"), attrgetter("y.y", "x"), attrgetter("z")))
CONTAINERS = [(1, 2), [1, 2], Row(1, 2), {1: 2}, defaultdict(int), (1,), "ab"]
check(lambda get, it: tracked(get(it)), *[(itemgetter(1), it) for it in CONTAINERS], (itemgetter(-1, 0), (1, 2)))
check(lambda get, it: get(it), (itemgetter("a"), {"a": 1}), (itemgetter((0, 1)), {(0, 1): 2}), (itemgetter("a"), [1]))


@cases(("ab",), (b"ab",), (1,))
def streams(piece):
    stream = io.BytesIO() if type(piece) is bytes else io.StringIO()
    seen = [stream.write(piece), stream.tell(), stream.seek(1), stream.read(), stream.getvalue()]
    stream.close()
    return seen, piece == "ab" or stream.tell()


VARIABLE = contextvars.ContextVar("variable")
check(lambda number: (number.is_nan(), number.adjusted(), VARIABLE.get(1)), *each(Decimal("1e3"), Decimal("nan")))
check(lambda: threading.get_ident() == threading.main_thread().ident, ())
ORDERED = OrderedDict(a=1, b=2)
check(
    lambda table, key: table.move_to_end(key), (ORDERED, "a"), (ORDERED, "c"), (ORDERED, []), (OrderedDict({1: 2}), "a")
)


@cases(([1, 2, 3], "ab"), ((), {1: 2, 3: 4}), (range(3), 5))
def chained(first, second):
    return [item for item in chain(first, second, enumerate(first))]


@cases((0, 4, 1), (2, 5, 1), (0, None, 1), (1, 9, 3), (0, 0, 1))
def sliced(start, stop, step):
    source = chain(range(3), [7, 8, 9])
    return [item for item in islice(source, start, stop, step)], list(source)


SEARCHES = [([1, 3, 3, 5], 3), ((1.0, 2.5), 2), (["a", "c"], "b"), ([(1, "a"), (2, "b")], (2,)), ([], 1), ([1, "a"], 2)]
SEARCHES += [([1.0, math.nan, 3.0], 2.0), ([1, 2**70], 2**69), (range(5), 2)]
check(lambda items, item: (bisect.bisect_left(items, item), bisect.bisect(items, item)), *SEARCHES)
check(lambda items, item: (bisect.insort_left(items, item), bisect.insort(items, 3.0)), *SEARCHES[:3])
check(lambda low, high: bisect.bisect([1, 2, 3], 9, low, high), (1, 2), (2, 1), (-1, 2), (0, 9), (0, -1), (5, 3))

TOKEN = re.compile(r"(?P<word>[a-z]+)|(\d)(x)?")
MATCHES = [TOKEN.match("abc"), TOKEN.search("-7"), re.match("a", "ab"), re.match(b"(a)", bytearray(b"a"))]
check(lambda found: (found.group(), found.span(), found.groups(), found.lastgroup, found.lastindex), *each(*MATCHES))
check(
    lambda found, group: (found.group(group), found[group], found.start(group), found.end(group), found.span(group)),
    *[(MATCHES[0], group) for group in (1, "word", 2, 4, -1, "none", True, None)],
    (MATCHES[2], "word"),
)

DATA = bytes(range(120, 160))
FORMATS = ["<HH", ">hib", "bq", "@bl2x?", "=L?3s", "!fd", "<Q", ">q0s", "b0q", "<e", "", "<2", "40s", "41s"]
check(lambda layout: tracked(struct.unpack_from(layout, DATA)), *each(*FORMATS))
check(
    lambda data, at: struct.unpack_from("<Hb", data, at),
    (DATA, 37),
    (DATA, 38),
    (DATA, -3),
    (bytearray(DATA), 1),
    ("a", 0),
)
check(lambda data: struct.Struct(">f").unpack(data), *each(b"\x3f\x80\0\0", b"\x7f\xa0\0\1", b"abc", b"abcde"))
check(
    lambda layout, a, b: struct.pack(layout, a, b),
    *[(layout, -2, 255) for layout in ("<hB", ">ixH", "bq", "<HB", "<bb", "<h", "<h2s")],
    ("<dQ", 1.5, 2**63 - 1),
    (">dq", 1, True),
)

DAYS = [date(2024, 2, 28), date.min, date.max, datetime(2024, 1, 2, 3, 4, 5), datetime(2024, 1, 2, tzinfo=UTC)]
check(lambda day: (day + timedelta(2), day - timedelta(hours=-30), day - day, day < day + timedelta(1)), *each(*DAYS))
check(lambda day: (day.year, day.month, day.day, day.weekday(), day.isoweekday(), day.toordinal()), *each(*DAYS))
check(lambda day: (day.hour, day.minute, day.second), *each(DAYS[3], DAYS[0]))
check(
    lambda y, m, d: date(y, m, d), (2024, 2, 29), (2023, 2, 29), (1900, 2, 29), (0, 1, 1), (2024, 13, 1), (2024, 4, 31)
)
check(lambda a: timedelta(a, days=1), (1,))


@cases((1, 2), (0, 0), (-1, -1), (10**9, 0), (10**8 * 2, 0), (0.5, 1), (True, 2**70))
def spans(a, b):
    span = timedelta(a, milliseconds=b) - timedelta(weeks=a, microseconds=b)
    return (
        span,
        span.days,
        span.seconds,
        span.microseconds,
        span is timedelta(0, 0),
        span <= timedelta(0, b),
        hash(span),
    )


def calendar():
    day, total = date.min, 0
    while day < date(2110, 1, 1):
        total = (total * 31 + day.toordinal() + day.year * day.month * day.day + day.weekday()) % 1000003
        day += timedelta(days=1 if day.year > 1890 else 97)
    return total, day, hash(date(2024, 1, 2) + timedelta(1)) == hash(date(2024, 1, 3))


print(calendar())
