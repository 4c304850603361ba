"""`enumerate`, `zip` and `dict.items()` keep their last tuple, also beyond the loop, and use it again."""

import gc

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
