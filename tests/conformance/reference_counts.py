"""Foreign code reads reference counts, so it must find the interpreter's on whatever it is handed.

Each shape gives the counts that it has seen. The first rounds are left out, since the interpreter's own counts change
while it specializes.
"""

import sys
from sys import getrefcount as count

ROUNDS, WARM_UP = int(sys.argv[1]) if sys.argv[1:] else 3000, 200
SHAPES = []
shape = lambda function: SHAPES.append(function) or function  # noqa: E731


class Thing:
    def __init__(self, inner=None):
        self.inner = inner

    def method(self):
        return count(self)

    def with_argument(self, other):
        return count(self), count(other)

    @property
    def computed(self):
        return count(self)

    @computed.setter
    def computed(self, value):
        SEEN.append((count(self), count(value)))

    def __getitem__(self, key):
        return count(self), count(key)

    def __setitem__(self, key, value):
        SEEN.append((count(self), count(key), count(value)))

    def __delitem__(self, key):
        SEEN.append((count(self), count(key)))

    def __add__(self, other):
        return count(self), count(other)

    def __iadd__(self, other):
        SEEN.append((count(self), count(other)))
        return self

    def __lt__(self, other):
        SEEN.append((count(self), count(other)))
        return True

    def __neg__(self):
        return count(self)

    def __abs__(self):
        return count(self)

    def __len__(self):
        return count(self)

    def __contains__(self, item):
        SEEN.append((count(self), count(item)))
        return True

    def __call__(self, other):
        return count(self), count(other)

    def __enter__(self):
        return count(self)

    def __exit__(self, *details):
        SEEN.append(count(self))


class Counting:
    def __init__(self, other):
        self.counts = count(self), count(other)


class Descriptor:
    def __get__(self, instance, owner):
        return count(self), count(instance)

    def __set__(self, instance, value):
        SEEN.append((count(instance), count(value)))


class Described:
    field = Descriptor()


class Missing(dict):
    def __missing__(self, key):
        return count(self), count(key)


class Slotted:
    __slots__ = ("inner",)


SEEN = []
GLOBAL = Thing()


def plain(value):
    return count(value)


def copying(value):
    copy = value
    return count(copy), count(value)


def passing(value):
    return plain(value), copying(value)


def large(value, depth=3):
    for _ in range(2):
        result = large(value, depth - 1) if depth else copying(value)
    return result


def collecting(*values, **named):
    return [count(value) for value in (*values, *named.values())]


def defaulting(value=None, rebinds=False):
    if rebinds:
        value = Thing()
    return count(value)


def identity(value):
    return value


@shape
def variables(thing, holder, i):
    local = Thing()
    alias = thing
    return count(local), count(thing), count(alias), count(GLOBAL), count(Thing()), count((1.5, "constant"))


@shape
def aliases(thing, holder, i):
    first = second = holder.inner
    third = holder.inner
    before = count(first), count(holder.inner)
    del second
    return before, count(third)


@shape
def containers(thing, holder, i):
    local = Thing()
    pair, items, mapping = (local, i), [local, local], {"key": local}
    return count(local), count(pair[0]), count(items[1]), count(mapping["key"]), count(pair), count(items)


@shape
def instances(thing, holder, i):
    local = Thing()
    outer, slotted, bound = Thing(local), Slotted(), local.method
    slotted.inner = local
    return count(local), count(outer.inner), count(slotted.inner), bound()


@shape
def cells(thing, holder, i):
    local = Thing()
    return (lambda: count(local))(), count(local), (lambda: count(thing))()


@shape
def calls(thing, holder, i):
    local = Thing()
    return passing(local), passing(thing), passing(holder.inner), passing(Thing()), passing(GLOBAL)


@shape
def calls_that_are_not_inlined(thing, holder, i):
    local = Thing()
    return large(local), large(thing), large(holder.inner), large(Thing())


@shape
def calls_of_many_functions(thing, holder, i):
    local, function = Thing(), FUNCTIONS[i % len(FUNCTIONS)]
    return function(local), function(thing), function(holder.inner), function(value=local)


FUNCTIONS = [eval("lambda value: copying(value)") for _ in range(12)]


@shape
def keywords_and_stars(thing, holder, i):
    local = Thing()
    pair = (local,)
    return plain(value=local), plain(*pair), plain(**{"value": local}), collecting(local, thing, key=holder.inner)


@shape
def methods(thing, holder, i):
    local = Thing()
    return local.method(), thing.method(), holder.inner.method(), Thing().method(), local.with_argument(local)


@shape
def methods_of_many_classes(thing, holder, i):
    local = CLASSES[i % len(CLASSES)]()
    return local.method(), local + thing


CLASSES = [type(f"Class{k}", (Thing,), {}) for k in range(12)]


@shape
def c_methods(thing, holder, i):
    items = [thing]
    return (
        items.count(Counted()),
        list(map(count, items)),
        list(map(plain, items)),
        sorted(items, key=plain) and count(items),
    )


class Counted:
    def __eq__(self, other):
        SEEN.append((count(self), count(other)))
        return False


@shape
def properties(thing, holder, i):
    local = Thing()
    local.computed = thing
    holder.inner.computed = local
    return local.computed, holder.inner.computed, Thing().computed


@shape
def descriptors(thing, holder, i):
    local = Described()
    local.field = thing
    return local.field, Described().field


@shape
def subscripts(thing, holder, i):
    local, missing = Thing(), Missing()
    local[thing] = local
    holder.inner[Thing()] = GLOBAL
    Thing()[local] = holder.inner
    del local[thing], holder.inner[local]
    return local[thing], holder.inner[local], Thing()[Thing()], missing[local], Missing()[Thing()]


@shape
def operators(thing, holder, i):
    local = Thing()
    local += thing
    holder.inner += local
    return local + thing, holder.inner + Thing(), -local, -holder.inner, abs(local), abs(Thing())


@shape
def tests(thing, holder, i):
    local = Thing()
    if local < thing and holder.inner < local and thing in local and Thing() in holder.inner and local:
        return local < thing, len(local), len(holder.inner), len(Thing())


@shape
def comparisons_of_many_classes(thing, holder, i):
    local = CLASSES[i % len(CLASSES)]()
    if local < thing and local < holder.inner:
        return local < thing


@shape
def callable_objects(thing, holder, i):
    local = Thing()
    return local(thing), holder.inner(local), Thing()(Thing())


@shape
def constructors(thing, holder, i):
    local = Thing()
    return Counting(local).counts, Counting(holder.inner).counts, Counting(other=local).counts


@shape
def branches(thing, holder, i):
    local = Thing()
    chosen = thing if i % 3 else local
    return count(chosen), plain(thing if i % 2 else local), copying(local or thing), count(thing), count(local)


@shape
def rebound_parameters(thing, holder, i):
    local = Thing()
    before = defaulting(local, i % 2), defaulting(holder.inner, i % 2)
    if i % 3:
        thing = identity(thing)
    return before, count(thing)


@shape
def swaps(thing, holder, i):
    local = Thing()
    for _ in range(i % 3):
        local, thing = thing, local
    return count(local), count(thing), count(other := local), count(other)


@shape
def loops(thing, holder, i):
    items, seen = [Thing(), thing], []
    for item in items:
        seen.append((count(items), count(item)))
    return seen, [count(item) for item in items], walk(items), walk(list(items)), chase(holder)


def walk(items):
    seen = []
    for item in items:
        seen.append((count(items), count(item)))
    return seen


def chase(head):
    node, seen = head, []
    while node is not None:
        seen.append((count(node), count(head)))
        node = node.inner
    return seen


@shape
def generators(thing, holder, i):
    local = Thing()

    def produce(value):
        copy = value
        yield count(value)
        yield count(copy), count((yield count(value)) or copy)

    seen = []
    for counts in produce(local):
        seen.append((counts, count(local)))
    return seen, list(produce(thing))


@shape
def contexts_and_handlers(thing, holder, i):
    local = Thing()
    with local as inside, holder.inner as other:
        during = count(local)
    try:
        raise ValueError(local)
    except ValueError as error:
        return inside, other, during, count(error), count(local)


@shape
def late_changes(thing, holder, i):
    """Guards fail here with borrowed references on the stack."""
    local = Thing()
    number = i if i < ROUNDS - 50 else 1.5 if i < ROUNDS - 25 else 2**70
    return count((local, number + 1)[0]), copying_after(local, number), copying_after(holder.inner, number)


def copying_after(value, number):
    return (max, count)[number + 1 > 0](value), copying(value)


def run(function):
    thing, holder, seen = Thing(), Thing(Thing()), set()
    for i in range(ROUNDS):
        result = function(thing, holder, i)
        if i >= WARM_UP:
            seen.add(repr((result, SEEN)))
        SEEN.clear()
    return sorted(seen)


for function in SHAPES:
    print(function.__name__, *run(function), sep="\n  ")
