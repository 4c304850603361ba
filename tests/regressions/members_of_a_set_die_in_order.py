# mode: debug
import sys
import weakref

log = []


class Member:
    def __init__(self, number):
        self.number = number

    def __hash__(self):
        return self.number * 5

    def __del__(self):
        log.append(self.number)


def churn(shared):
    for size in range(60):
        members = {shared, 1000 + size, (size, 0.5), *map(Member, range(size % 12))}
        members.discard(1000 + size)
        frozen = frozenset(range(300, 300 + size))
        members = frozen = None
        log.append("gone")
    return members, frozen


class Finalized(set):
    def __del__(self):
        log.append(sorted(self))


def not_plain():
    """These must not be emptied in place: a callback or a finalizer runs first."""
    for number in range(60):
        watched, derived = {Member(number)}, Finalized({number, 1000 + number})
        reference = weakref.ref(watched, lambda _: log.append("callback"))
        watched = derived = None
        log.append(reference())
    return watched, derived


not_plain()
shared = (1.5, sys.maxsize + 1)
before = sys.getrefcount(shared)
churn(shared)
print(log, sys.getrefcount(shared) - before)
