"""`enumerate`, `zip` and `dict.items()` keep their last tuple, also beyond the loop, and use it again."""

import gc
import sys

from driver import Noisy, check, log


def items():
    return {Noisy("a"): Noisy("x"), Noisy("b"): Noisy("y")}


@check
def items_after_break(n):
    source = items()
    pairs = iter(source.items())
    for key, value in pairs:
        break
    source.clear()
    key = value = None
    log.append("end")


@check
def enumerate_after_the_end(n):
    source = [Noisy("a"), Noisy("b")]
    pairs = enumerate(source)
    for index, item in pairs:
        pass
    source[1] = item = None
    log.append("end")


@check
def zip_after_an_exception(n):
    source = [Noisy("a"), Noisy("b")]
    pairs = zip(source, range(2))
    try:
        for item, index in pairs:
            1 // index
    except ZeroDivisionError:
        source[0] = item = None
    log.append("end")


@check
def inner_iterator(n):
    source = [Noisy("a"), Noisy("b")]
    pairs = zip(source, range(2))
    for index, (item, _) in enumerate(pairs):
        break
    source[0] = item = None
    log.append("end")


class Holder:
    def __init__(self, pairs):
        self.pairs = pairs

    def items(self):
        return self.pairs


@check
def from_a_method(n):
    source = {1: Noisy("a")}
    holder = Holder(iter(source.items()))
    for key, value in holder.items():
        break
    source[1] = value = None
    log.append("end")


def first_key(pairs):
    for key, value in pairs:
        return key


def first_key_of_expression(pairs):
    return next(key for key, value in pairs)


def shared_only_later(first):
    def case(n):
        source = {1: Noisy("a")}
        pairs = iter(source.items()) if n > 100 else source.items()
        first(pairs)
        source[1] = None
        log.append("end")

    check(case)


shared_only_later(first_key)
shared_only_later(first_key_of_expression)


@check
def part_is_a_tuple_again(n):
    source = [Noisy("a"), Noisy("b")]
    for index, pair in enumerate(zip(source, range(2))):
        source[index] = None
        log.append(index)


@check
def unpacked_item(n):
    source = [[Noisy("a"), 1], [Noisy("b"), 2]]
    for index, (item, _) in enumerate(source):
        source[index].append(Noisy("added"))
        source[index] = None
        log.append(index)


@check
def changed_by_a_callee(n):
    def forget():
        nonlocal item
        item = None

    source = [Noisy("a"), Noisy("b")]
    for index, item in enumerate(source):
        source[index] = None
        forget()
        log.append(index)


@check
def tracking(n):
    gc.disable()
    for pair in zip(range(3), "abc"):
        log.append(gc.is_tracked(pair))
    for pair in enumerate("abcd"):
        log.append(gc.is_tracked(pair))
    for pair in {1: 2, 3: 4, 5: 6}.items():
        log.append(gc.is_tracked(pair))
    for index, pair in enumerate(zip("abc", "def")):
        log.append(gc.is_tracked(pair))
    for index, pair in enumerate({1: 2, 3: 4, 5: 6}.items()):
        log.append(gc.is_tracked(pair))
    return gc.is_tracked(next(enumerate("a"))), gc.is_tracked(next(iter({1: 2}.items())))


def counts(*items):
    log.append([sys.getrefcount(item) for item in items])


@check
def counted_in_calls(n):
    rows = [Noisy("a"), Noisy("b"), Noisy("c")]
    for _, item in enumerate(rows):
        counts(item)
    for key, value in dict(zip(rows, rows[1:], strict=False)).items():
        counts(key, value)
    for left, _, right in zip(rows, range(5), rows[n % 4 :]):  # noqa: B905
        counts(left, right)
    for (left, _), right in zip([(row, 0) for row in rows], rows):  # noqa: B905
        counts(left, right)


@check
def kept_tuples_are_the_last_owners(n):
    rows = [Noisy("a"), Noisy("b"), 1, Noisy("c")]
    for index, item in enumerate(rows):
        rows[index] = item = None  # noqa: F841
        log.append(index)
    table = {Noisy(f"key {index}"): Noisy(f"value {index}") for index in range(3)}
    for key, value in table.items():
        del table[key]
        table[len(log)] = 0
        key = value = None  # noqa: F841
        log.append("round")


def advanced(iterator, kept):
    kept.append(next(iterator))
    return iterator


@check
def the_kept_tuple_is_shared(n):
    rows, kept = [Noisy("a"), Noisy("b"), Noisy("c")], []
    for _, item in advanced(enumerate(rows), kept):
        counts(item)
        if n % 4 == 1:
            kept.clear()
    for _, item in advanced(zip(rows, rows), kept):  # noqa: B905
        counts(item)
    for _, item in advanced(iter(dict(enumerate(rows)).items()), kept):
        counts(item)
    log.append([pair[1].name for pair in kept])
