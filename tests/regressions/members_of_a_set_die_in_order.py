# mode: debug
import sys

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


shared = (1.5, sys.maxsize + 1)
before = sys.getrefcount(shared)
churn(shared)
print(log, sys.getrefcount(shared) - before)
