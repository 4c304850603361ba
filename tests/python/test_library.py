"""What compiled code does without: the objects that stay virtual, and the C functions that are not called."""

import re

import pytest

import harness

PRELUDE = """
import bisect, datetime, functools, heapq, operator, re, struct
class Item:
    def __init__(self, rank): self.rank = rank
    def __lt__(self, other): return self.rank < other.rank
    def __hash__(self): return self.rank
    def __eq__(self, other): return self.rank == other.rank
def scaled(x, factor=2, offset=0): return x * factor + offset
def wrapper(*args, **kwargs): return scaled(*args, **kwargs)
ITEMS, START, DATA = [Item(rank) for rank in range(40)], datetime.date(2026, 1, 1), bytes(range(99))
TABLE, HEAP = dict.fromkeys(ITEMS, 1), ITEMS[:]
TRIPLE, RANK = functools.partial(scaled, factor=3), operator.attrgetter("rank")
TOKEN = re.compile(r"(?P<word>[a-z]+)|([0-9]+)")
SEARCH = TOKEN.search
"""
FOREIGN = {"call.call_foreign", "call.binary_op", "call.call_unpacked", "call.compare_to_bool", "call_in_frame"}
DICTS = {"call.new_dict", "call.new_small_dict", "call.plain_dict", "call.dict_insert", "call.copy_keywords"}

CASES = {
    "wrapper(i, offset=1)": DICTS,
    "{**{'id': i, 'size': 3}, 'size': 4}['id']": DICTS,
    "TRIPLE(i)": {"call.new_credit", "call.new_tuple"},
    "struct.unpack_from('<HH', DATA, i)[1]": {"call.new_tracked_tuple"},
    "(START + datetime.timedelta(days=i)).weekday()": {"call.new_date", "call.new_timedelta"},
    "functools.reduce(lambda total, item: total + RANK(item), ITEMS[:3], 0)": set(),
    "sorted(ITEMS[:3], key=lambda item: -item.rank)[1].rank": set(),
    "heapq.heappush(HEAP, ITEMS[i]) or heapq.heappop(HEAP).rank": set(),
    "TABLE[Item(i)] + bisect.bisect((1, 4, 6), i)": set(),
    "TOKEN.match('abc def 123', i % 3).end() + SEARCH(' 12').lastindex": set(),
    "len('%s=%d' % (i, i) + '{}:{:>4}'.format(i, 'x'))": set(),
}
ESCAPING = "len(repr({'id': i}))"


@pytest.fixture(scope="module")
def operations():
    """The names of the IR operations in the last region for each expression."""
    expressions = [*CASES, ESCAPING]
    source = PRELUDE + "".join(
        f"def hot{index}(i): return {expression}\nprint(sum([*map(hot{index}, [*range(1, 9)] * 40)]))\n"
        for index, expression in enumerate(expressions)
    )
    result = harness.jit("--eager", "--log=ir", "-c", source)
    assert result.stdout == harness.python("-c", source).stdout
    regions = dict(re.findall(r"IR of region \d+, function hot(\d+) .*?\n(.*?)\n\n", result.stderr, re.DOTALL))
    assert all(harness.regions_run(result.stats, function=f"hot{index}") for index in regions)
    return {
        expressions[int(index)]: set(re.findall(r"^  (?:v\d+: \S+ = )?([a-z_][\w.]*)", region, re.MULTILINE))
        for index, region in regions.items()
    }


@pytest.mark.parametrize("expression", CASES)
def test_it_takes_no_foreign_call_and_no_object(operations, expression):
    assert "return" in operations[expression]
    assert not operations[expression] & (FOREIGN | CASES[expression])


def test_a_dict_that_escapes_is_made(operations):
    assert {"call.new_small_dict", "call.call_foreign"} <= operations[ESCAPING]
