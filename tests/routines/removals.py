"""Removing keys that hash themselves, combining sets, `chain`, `zip` and `sub`: what is seen, and when it goes."""

import gc
import re
import sys
from itertools import chain

from driver import Noisy, check, log

# A key that meddles can be part of a cycle.
gc.disable()


class Key(Noisy):
    def __init__(self, name, meddle=None, table=()):
        self.name, self.meddle, self.table = name, meddle, table

    def __repr__(self):
        return self.name

    def __hash__(self):
        log.append(("hash", self.name, sys.getrefcount(self)))
        return 1 // len(self.name[:1]) if self.name != "unfit" else len(None)

    def __eq__(self, other):
        log.append(("equal", self.name, other.name, sys.getrefcount(self), sys.getrefcount(other)))
        meddle, other.meddle = other.meddle, None
        if meddle:
            meddle()
        return self.name == other.name

    def __del__(self):
        log.append((self.name, len(self.table)))


def meddled_table(n):
    table = {Key("a"): Noisy("first")}
    table.setdefault(Key("b", table=table), Noisy("second"))
    return table, [None, table.clear, lambda: table.update({2: 0, 3: 0, 4: 0, 5: 0}), table.popitem][n % 4]


@check
def pop(n):
    table, meddle = meddled_table(n)
    log.append(table.pop(Key("b", meddle), Noisy("default")).name)
    log.append(table.pop(Key(["a", "", "unfit", "c"][n % 4])).name)


@check
def setdefault(n):
    table, meddle = meddled_table(n)
    try:
        log.append(table.setdefault(Key("b", meddle), Noisy("default")).name)
        log.append(table.setdefault(Key(["c", "", "unfit", "a"][n % 4]), Noisy("other")).name)
    finally:
        table.clear()


@check
def discard(n):
    members, held = set(), Key("c")
    members.update([Key("a"), Key("b", table=members), held])
    meddle = [None, members.clear, lambda: members.update(range(2, 30)), members.pop][n % 4]
    log.append((members.discard(Key("b", meddle)), members.discard(held), len(members)))
    members.remove(Key(["a", "", "unfit", "d"][n % 4]))


def lone(name):
    return {Noisy(name)}


@check
def combined(n):
    log.append((len(lone("a") & lone("b")), len(lone("c") - lone("d")), lone("e") <= lone("f")))
    return lone("g").issuperset(lone("h")), len(lone("i").intersection(lone("j"))), min(lone("k")).name


class Meddler(Noisy):
    def __init__(self, rows):
        self.name, self.rows = "meddler", rows

    def __del__(self):
        log.append(len(self.rows))
        self.rows.append([Noisy("late")])


@check
def chained(n):
    for item in chain([Noisy("a"), Noisy("b")], (Noisy("c"),), [Noisy("d")]):
        log.append((item.name, sys.getrefcount(item)))
        if n % 4 == 1 and item.name == "c":
            break
    log.append("left")
    rows = []
    rows.append([Meddler(rows), Noisy("e")])
    for item in chain.from_iterable(rows):
        log.append(item.name)
        rows[0] = None


@check
def zipped(n):
    made = dict(zip(["a", "a", Noisy("key")], [Noisy("lost"), Noisy("kept"), Noisy("last"), Noisy("surplus")]))
    log.append(len(made))
    del made
    pairs = zip([Noisy("held key")], (Noisy("held value"),), strict=n % 4 == 1)
    log.append(len(dict(pairs)))
    del pairs
    for left, right in zip([Noisy("l1"), Noisy("l2")], [Noisy("r1"), Noisy("r2")], strict=True):
        log.append((left.name, right.name))
    for left, right in zip([Noisy("l3"), Noisy("l4")], [Noisy("r3"), Noisy("r4")][: 1 + n % 2]):
        pass
    log.append("left")


def testing(held):
    return lambda item: log.append(sys.getrefcount(item)) or held


@check
def filtered(n):
    log.append(any(filter(testing(Noisy("test")), [Noisy("a"), Noisy("b")])))
    log.append(all(filter(testing(n % 2), [Noisy("c"), Noisy("d")])))
    return max(filter(testing(n % 4), [Noisy("e")] * (n % 4))).name


WORD = re.compile(r"\w")


def replacing(held, n):
    def replace(found):
        log.append([sys.getrefcount(it) for it in (found, found.re, replace)] + [sys._getframe(1).f_code.co_name])
        return [held.name, None, Noisy("piece"), "x"][n % 4] if found[0] == "a" or n % 4 != 3 else 1 // 0

    return replace


@check
def substituted(n):
    bound, function = WORD.sub, replacing(Noisy("held"), 0)
    log.append((bound(function, "a b"), re.sub(WORD, function, "ab ")))
    return WORD.sub(replacing(Noisy("temporary"), n), "a b c")


@check
def best_so_far(n):
    def items(best):
        yield best
        log.append(sys.getrefcount(best))

    return min(items(Noisy("least"))).name, max(items(Noisy("greatest"))).name
