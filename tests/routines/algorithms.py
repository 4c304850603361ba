"""C algorithms that call Python code: what that code sees, what it may change, and the order in which things go."""

import functools
import heapq
import sys
import traceback

from driver import Noisy, check, log


class Ranked(Noisy):
    def __init__(self, name, rank, meddle=None):
        self.name, self.rank, self.meddle = f"{name} {rank}", rank, meddle

    def __lt__(self, other):
        log.append((self.name, other.name, sys.getrefcount(self), sys.getrefcount(other)))
        if self.meddle:
            self.meddle()
        return Verdict("verdict", self.rank < other.rank)


class Verdict(Noisy):
    def __init__(self, name, holds):
        self.name, self.holds = name, holds

    def __bool__(self):
        log.append(("asked", sys.getrefcount(self)))
        return self.holds


def items(n):
    return [Ranked("item", 2), Ranked("item", None if n % 4 == 1 else 1), Ranked("item", 3)]


def key(held, n):
    def rank(item):
        log.append((sys.getrefcount(item), sys._getframe(1).f_code.co_name))
        return Ranked("key", -item.rank if n % 4 != 3 else [0, "a"][item.rank & 1]) if held else 0

    return rank


@check
def sorted_by_key(n):
    return [item.name for item in sorted(items(n), key=key(Noisy("function"), n), reverse=n % 4 == 2)]


@check
def sort_in_place(n):
    target = items(n)
    try:
        target.sort(key=key(Noisy("function"), n))
    finally:
        log.append([item.name for item in target])


@check
def sort_that_is_meddled_with(n):
    def meddle(number):
        log.append(len(target))
        if n % 4 > 1:
            target.append(Noisy("added"))
        return 6 // (number - n % 2)

    target = [3, 1, 2]
    try:
        target.sort(key=meddle)
    finally:
        log.append(target[:])


@check
def traceback_through_a_sort(n):
    try:
        [1, 0].sort(key=lambda number: 1 / number)
    except ZeroDivisionError as error:
        return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


@check
def heaps(n):
    heap = []
    meddle = [None, heap.clear, heap.reverse, None][n % 4]
    for rank in (5, 3, 4, 1, 2):
        heapq.heappush(heap, Ranked("item", rank))
    heap[1].meddle = heap[3].meddle = meddle
    try:
        log.append(heapq.heappop(heap).name)
        log.append(heapq.heapreplace(heap, Ranked("new", None if n % 4 == 3 else 9)).name)
        heapq.heappush(heap, Ranked("last", 0))
    finally:
        log.append([item.name for item in heap])
        heap.clear()


def produced(n):
    try:
        yield from (Ranked("item", 1), Ranked("item", None if n % 4 == 1 else 2))
        if n % 4 == 2:
            raise KeyError(3)
        yield Ranked("item", 3)
    finally:
        log.append("closed")


def combine(held):
    def add(a, b):
        log.append((sys.getrefcount(a), sys.getrefcount(b)))
        return held and Ranked("total", a.rank + b.rank)

    return add


@check
def reduce(n):
    log.append(functools.reduce(combine(Noisy("function")), produced(n)).name)


@check
def reduce_from(n):
    log.append(functools.reduce(combine(Noisy("function")), items(n), Ranked("initial", 0)).name)


def verdicts(n):
    try:
        for bit in range(2):
            yield Verdict(f"verdict {bit}", bool(n >> bit & 1))
    finally:
        log.append("closed")


@check
def any_and_all(n):
    return any(verdicts(n)), all(verdicts(n))


@check
def extend(n):
    target = [0]
    try:
        target.extend(produced(n))
    finally:
        log.append((len(target), sys.getsizeof(target)))


class Key(Noisy):
    def __init__(self, name, meddle=None):
        self.name, self.meddle = name, meddle

    def __hash__(self):
        log.append(("hash", self.name, sys.getrefcount(self)))
        return 1 // len(self.name[:1]) if self.name != "unfit" else len(None)

    def __repr__(self):
        return self.name

    def __eq__(self, other):
        log.append(("equal", self.name, other.name, sys.getrefcount(self), sys.getrefcount(other)))
        meddle, other.meddle = other.meddle, None
        if meddle:
            meddle()
        return Verdict("verdict", self.name == other.name)


@check
def search_that_is_meddled_with(n):
    table = {Key("a"): Noisy("first"), Key("b"): Noisy("second")}
    meddle = [None, table.clear, table.popitem, lambda: table.update(dict.fromkeys(range(2, 30)))][n % 4]
    log.append(table.get(Key("b", meddle), Noisy("default")).name)
    log.append(Key("c") in table)
    return table[Key(["a", "", "unfit", "z"][n % 4])].name


def counted(first, second=None, *rest, named=None):
    return [sys.getrefcount(it) for it in (first, second, named) if it is not None]


@check
def partial(n):
    local = Noisy("local")
    log.append(functools.partial(counted, Noisy("bound"))(Noisy("given"), named=local))
    log.append(functools.partial(counted, named=Noisy("keyword"))(local, Noisy("given")))


@check
def virtual_dicts(n):
    def forward(**named):
        return (lambda **rest: len(rest))(**named)

    table = {"a": Noisy("a"), "b": Noisy("b")}
    table["c"] = Noisy("c")
    table["a"] = Noisy("replacement")
    log.append(forward(x=Noisy("x"), y=Noisy("y")))
    log.append(len({**table, "b": Noisy("other")}))
    if n % 4 == 1:
        log.append(sys.getrefcount(table["b"]))
    del table
    log.append("end")


@check
def freeing(n):
    def enclose(first, second):
        return lambda default=Noisy("default"), *, named=Noisy("named"): (first, second)  # noqa: B008

    enclose(Noisy("first"), Noisy("second"))
    held = [{n: Noisy("value"), Noisy("key"): Noisy("next")}, Noisy("receiver").__del__, zip([Noisy("zipped")])]  # noqa: B905
    log.append(len(held))
