"""The searches that call Python code: what that code sees, what it may change, and the order in which things go."""

import bisect
import gc
import heapq
import signal
import sys

from driver import Noisy, check, log

# A key that meddles can be part of a cycle.
gc.disable()


class Verdict(Noisy):
    def __init__(self, holds):
        self.name, self.holds = "verdict", holds

    def __bool__(self):
        log.append(("asked", sys.getrefcount(self)))
        return self.holds


class Ranked(Noisy):
    meddle = None

    def __init__(self, rank):
        self.name, self.rank = f"item {rank}", rank

    def __lt__(self, other):
        log.append((self.name, other.name, sys.getrefcount(self), sys.getrefcount(other)))
        if Ranked.meddle:
            Ranked.meddle()
        return NotImplemented if 7 in (self.rank, other.rank) else Verdict(self.rank < other.rank)

    def __gt__(self, other):
        return self.rank > other.rank


def meddled(items, n, action):
    Ranked.meddle = [None, items.clear, items.reverse, lambda: items.append(Ranked(0))][n % 4]
    try:
        log.append(getattr(action(), "name", None))
    finally:
        Ranked.meddle = None
        log.append([item.name for item in items])


@check
def heapify(n):
    heap = [Ranked(rank) for rank in (5, 3, 4, 1, 2)]
    meddled(heap, n, lambda: heapq.heapify(heap))


@check
def heappushpop(n):
    heap, held = [Ranked(rank) for rank in (1, 3, 2)], Ranked(0)
    log.append(heapq.heappushpop(heap, held).name)
    meddled(heap, n, lambda: heapq.heappushpop(heap, Ranked(4)))


@check
def insort(n):
    items, held = [Ranked(rank) for rank in (1, 3, 5, 7, 9)], Ranked(8)
    log.append((bisect.bisect_left(items, held), bisect.bisect(items, Ranked(7))))
    meddled(items, n, lambda: bisect.insort(items, Ranked(4)))


def keying(held):
    def key(item):
        log.append((sys.getrefcount(item), sys.getrefcount(key), sys._getframe(1).f_code.co_name))
        return held and Ranked(item.rank + 10)

    return key


@check
def insort_by_key(n):
    items, held, key = [Ranked(1), Ranked(None if n % 4 == 1 else 3)], Ranked(2), keying(True)
    bisect.insort_left(items, held, key=key)
    bisect.insort(items, Ranked(4), key=key)
    return bisect.bisect(items, Ranked(12), key=key)


class Key(Noisy):
    def __init__(self, name, meddle=None):
        self.name, self.meddle = name, meddle

    def __hash__(self):
        log.append(("hash", self.name, sys.getrefcount(self)))
        return 1 // len(self.name[:1]) if self.name != "unfit" else len(None)

    def __eq__(self, other):
        log.append(("equal", self.name, other.name, sys.getrefcount(self), sys.getrefcount(other)))
        meddle, other.meddle = other.meddle, None
        if meddle:
            meddle()
        return Verdict(self.name == other.name)


@check
def store(n):
    table = {Key("a"): Noisy("first"), Key("b"): Noisy("second")}
    # The third fills the table without replacing it.
    meddle = [None, table.clear, lambda: table.update({2: 0, 3: 0, 4: 0}), table.popitem][n % 4]
    for name in "b", "c", ["d", "", "unfit", "a"][n % 4]:
        key, value = Key(name, meddle if name == "c" else None), Noisy("value")
        table[key] = value
        del key, value
        log.append((len(table), sys.getsizeof(table)))


@check
def add(n):
    members = {Key("a"), Key("b")}
    meddle = [None, members.clear, lambda: members.update(range(2, 30)), members.pop][n % 4]
    members.add(Key("a", meddle))
    members.add(Key("c", meddle))
    log.append([getattr(member, "name", member) for member in members])
    members.add(Key(["d", "", "unfit", "b"][n % 4]))


@check
def contains(n):
    members, held = {Key("a"), Key("b")}, Key("b")
    frozen = frozenset(members)
    meddle = [None, members.clear, lambda: members.update(range(2, 30)), members.pop][n % 4]
    log.append((Key("a", meddle) in members, held not in members, held in frozen, Key("c") in frozen))
    return Key(["d", "", "unfit", "b"][n % 4]) in frozen


@check
def display(n):
    held = Key("a")
    return len({held, Key("a"), Key(["b", "", "unfit", "b"][n % 4]), Key("c")})


def produced(n):
    try:
        yield from (Verdict(False), Verdict(True), Verdict(None if n % 4 == 1 else True))
        if n % 4 == 2:
            raise KeyError(3)
    finally:
        log.append("closed")


@check
def filtered(n):
    def test(item):
        log.append([sys.getrefcount(it) for it in (item, test, source)])
        if n % 4 == 3 and item.holds:
            raise StopIteration
        return Verdict(item.holds)

    source = produced(n)
    for item in filter(test, source):
        log.append(sys.getrefcount(item))
    return len(list(filter(None, produced(n))))


class Interrupted(Exception):
    pass


def interrupt(*_):
    raise Interrupted


def refuse_all(count):
    return [item for item in filter(lambda item: item < 0, range(count))]


signal.signal(signal.SIGALRM, interrupt)
for _ in range(20):
    refuse_all(5)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    refuse_all(10**15)
except Interrupted:
    print("interrupted")


class Addend(Noisy):
    def __add__(self, other):
        log.append((sys.getrefcount(self), type(other) is Addend and sys.getrefcount(other)))
        return Addend("total")

    __radd__ = __add__


@check
def counts_in_a_sum(n):
    return sum(item for item in [[], [1.5], [2**70], [1j]][n % 4] + [Addend("a"), Addend("b"), 5000]).name


class Counting(Noisy):
    def __init__(self, first, second=None, **rest):
        self.name = "instance"
        log.append([sys.getrefcount(it) for it in (first, second, *rest.values()) if it])


class Making:
    def __new__(cls, first, second=None, **rest):
        return [sys.getrefcount(it) for it in (first, second, *rest.values()) if it]


class Quiet:
    def __init__(self, first, second, third):
        pass


def unpacking(cls):
    def unpacked_into_a_class(n):
        args, named = (Noisy("positional"),), {"second": Noisy("second"), "third": Noisy("third")}
        log.append(type(cls(*args, **named)).__name__)
        log.append(type(cls(*[Noisy("listed")], **{"second": Noisy("a"), "third": Noisy("b")})).__name__)
        made = cls(*args), cls(*[args[0]])
        return made if cls is Making else None

    unpacked_into_a_class.__code__ = unpacked_into_a_class.__code__.replace()
    return unpacked_into_a_class


for cls in Counting, Making, Quiet:
    check(unpacking(cls))


@check
def unpacked_into_a_builtin(n):
    return sys.getrefcount(*[Noisy("only")]), isinstance(*[Noisy("value"), (Noisy, Noisy("class"))])
