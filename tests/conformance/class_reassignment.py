"""Assigning __class__ or __bases__ changes dispatch and isinstance for objects hot code already checked."""

N = 22000


class Open:
    code = 1

    def tick(self, i):
        if i == N:
            self.__class__ = Closed
        return 1

    def __bool__(self):
        self.asked += 1
        if self.asked > N:
            self.__class__ = Closed
        return True


class Closed:
    code = 1000

    def tick(self, i):
        return 50

    def __bool__(self):
        self.__class__ = Open
        return False


def swapped_by_method(obj, n):
    total = 0
    for i in range(n):
        total += obj.code + obj.tick(i) + obj.code + isinstance(obj, Open) + (type(obj) is Closed)
    return total


def swapped_by_truth_test(obj, n):
    obj.asked = total = 0
    for _ in range(n):
        total += obj.code if obj else -obj.code
    return total, obj.asked


class Child(Open):
    def tick(self, i):
        return super().tick(-1) + 1


def rebased(obj, n):
    total = 0
    for i in range(n):
        if i == N:
            Child.__bases__ = (Closed,)
        total += obj.tick(i) + obj.code + 7 * isinstance(obj, Closed)
    return total


class Disguised:
    mask = None
    __class__ = property(lambda self: self.mask or Disguised)


def claimed_class(n):
    obj = Disguised()
    hits = 0
    for i in range(n):
        obj.mask = Open if i >= N else None
        hits += isinstance(obj, Open)
    return hits


print(swapped_by_method(Open(), N + 10))
print(swapped_by_truth_test(Open(), N + 11))
print(rebased(Child(), N + 10), [c.__name__ for c in Child.__mro__])
print(claimed_class(N + 10))
