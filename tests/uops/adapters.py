# uops: _CALL_CHAIN _FOR_ITER_CHAIN_ADVANCE _CALL_ZIP_STRICT _FOR_ITER_STRICT_ZIP_END _CALL_DICT_OF_ZIP
# uops: _CALL_EXAMINE_FILTER_FRAME _CALL_EXTEND_FILTER_FRAME _CALL_PATTERN_SUBN _CALL_PATTERN_SUB_KW
# uops: _CALL_PATTERN_SUB_FRAME _CALL_PATTERN_SUB_FRAME_KW _CALL_SUBSTITUTION_STEP
import gc
import re
import sys
from itertools import chain

from driver import cases, check, each

CHAINED = [([1, 2], [3]), ((1,), "ab"), (range(2), b"a"), ([], [1]), ([1], []), ([1], 5), ({1: 2}, "\xe9")]
check(lambda a, b: [item for item in chain(a, b)], *CHAINED)
check(lambda rows: [item for item in chain.from_iterable(rows)], *each([[1], [2, 3]], ([1], (), [2]), [], "ab", [1]))


@cases(([1, 2], [3, 4], 1), ([1], (2, 3), 2), ([1], [2], 9))
def resumed(a, b, last):
    rest = chain(a, b)
    for item in rest:
        if item == last:
            break
    return item, list(rest), list(rest)


@cases(([[1], [2], [3]], 0), ([[1], [2], [3]], 2), ([[1, 2], [3]], 1))
def shrinking(rows, moment):
    seen = []
    for item in chain.from_iterable(rows):
        seen.append(item)
        if item == moment:
            del rows[0]
    return seen


ZIPPED = [([1, 2], (3, 4)), ([1], [2, 3]), ((1, 2), [3]), ([], []), ([], [1]), ("ab", range(2)), ([1], 2)]
check(lambda a, b: [x for x, y in zip(a, b, strict=True)], *ZIPPED)
check(lambda strict: [x + y for x, y in zip([1], [2, 3], strict=strict)], *each(False, True, 1, None))


class Key:
    def __repr__(self):
        return "Key()"

    def __hash__(self):
        return 1

    def __eq__(self, other):
        return other == 1


def sized(table):
    return table, sys.getsizeof(table)


KEYED = [(["a", 1, "a", 1.0], [0, 1, 2, 3]), ([1, Key()], "ab"), ([1, Key()], [0, 1]), ([[]], [1]), ([*range(50)],) * 2]
check(lambda a, b: sized(dict(zip(a, b))), *ZIPPED, *KEYED)
check(lambda a, b: dict(zip(a, b, strict=True)), *ZIPPED)


@cases(([1, 2, 3], [4, 5, 6, 7], 0), ([1, 2, 3], (4, 5, 6), 1))
def left_over(a, b, skipped):
    keys, values = iter(a), iter(b)
    pairs = zip(keys, values)
    for _ in range(skipped):
        next(keys)
    made = dict(pairs)
    a.append(9)
    return made, list(keys), list(values), list(pairs), dict(zip(values, values))


def halting(item):
    if item == 3:
        raise StopIteration
    return 6 // (item + 1) & 1


SOURCES = each([0, 1, 2, 5], (), [5, 3, 1], [1, -1], range(3))
for consume in min, max, any, all:
    check(lambda items, consume=consume: consume(filter(halting, items)), *SOURCES)
    check(lambda items, consume=consume: consume(filter(lambda item: item < 2, items)), *SOURCES[:2])
check(lambda target, items: target.extend(filter(halting, items)), *[([9], *source) for source in SOURCES])

WORD = re.compile("(a)|b*")
REPLACED = ("-", "abbca", 0), ("", "ca", 1), ("-", "", -1), (r"\1", "ab", 0), ("-", "\xe9a", 0), (1, "a", 0)
check(lambda new, text, count: (WORD.subn(new, text), gc.is_tracked(WORD.subn(new, text, count))), *REPLACED)
check(lambda new, text, count: (WORD.sub(new, text, count=count), WORD.subn(new, text, count=count)), *REPLACED)


class Marker:
    def __repr__(self):
        return "Marker()"

    def mark(self, found):
        return f"<{found.span()} {found.pos} {found.endpos} {found.lastindex}>"


def refuse(found):
    raise StopIteration(found.start())


FUNCTIONS = Marker().mark, lambda found: found[1], lambda found: found.start(), refuse, repr
check(lambda function: WORD.sub(function, "abbca"), *each(*FUNCTIONS))
check(lambda text, count: WORD.sub(lambda it: it[0] * 2, text, count=count), ("abc", 0), ("", 0), ("aa", 1), (b"a", 0))
check(lambda text, sub=re.compile("x").sub: sub(lambda it: "y", text) is text, *each("none", "x", "\xe9x"))

# The matcher gives up in the middle of these, after a match that is empty and after one that is not.
for source, text in ("c|(a|aa)+b", "cc{}c"), ("(?=c)|c(a|aa)+b", "c{}dc"):
    for length in 1, 1, 1, 1, 1, 1, 26, 1:
        print(re.compile(source).sub(Marker().mark, text.format("a" * length)))
