"""An iterator in the memory of a dead one has its own class, sequence and position, and can be collected."""

import gc
import sys
import weakref


class Node:
    pass


def fresh(items, kept):
    """It frees more iterators at once than are kept for reuse, and then makes some of each class that escape."""
    many = [iter(items) for _ in range(6)] + [iter(tuple(items)) for _ in range(6)]
    for iterator in many:
        next(iterator)
    many = iterator = None
    kept += [iter(tuple(items)), reversed(items), iter(items), iter("abc")]


def describe(iterator):
    return type(iterator).__name__, gc.is_tracked(iterator), iterator.__length_hint__(), tuple(iterator)


def classes_and_positions():
    seen = set()
    for _ in range(200):
        kept = []
        fresh([1, 2, 3], kept)
        seen.add(tuple(map(describe, kept)))
    return seen


def cycles():
    references = []
    for _ in range(200):
        node = Node()
        node.items = iter((node,))
        node.items = iter([node])
        node.items = iter((node,))
        references.append(weakref.ref(node))
    node = None
    gc.collect()
    return sum(reference() is not None for reference in references)


def sequences_are_released(items):
    holder, deaths, before = Node(), set(), sys.getrefcount(items)
    for _ in range(200):
        holder.items = iter(items)
        node = Node()
        reference, holder.items = weakref.ref(node), iter([node])
        node = None
        was_alive = reference() is not None
        holder.items = None
        deaths.add((was_alive, reference() is None))
    return deaths, sys.getrefcount(items) - before


print(classes_and_positions(), cycles(), sequences_are_released([1, 2]), sep="\n")
