# mode: eager
# Lists and instance dicts have the room that the interpreter gives them, and tuples are tracked alike.
import gc
import sys

STATEMENTS = [
    "x = list(each(items))",
    "x = sorted(each(items))",
    "x = list(items)",
    "x = items[::-1]",
    "x = [0, *items]",
    "_, *x = 0, *items",
    "*x, _ = items + [0]",
    "x = items\n while x: x.pop(); show(x)\n x += 1, 2",
    "x = items\n while x: x.pop(0); show(x)\n x += 1, 2",
    "x = items\n while x: x.remove(x[-1]); show(x)\n x += 1, 2",
    "x = items\n while x: heappop(x); show(x)\n x += 1, 2",
    "x = items\n while x: del x[-1]; show(x)\n x += 1, 2",
    "x = items\n while x: del x[0]\n x[:] = ()",
    "x = len(items), 1",
    "x = len(items), items",
    "x = vars(Point(items))",
]
HEADER = """
from heapq import heappop
def each(items): yield from items
class Point:
    def __init__(self, x): self.x = x
"""
gc.disable()
sizes = []
for statement in STATEMENTS:
    space = {"show": lambda x: sizes.append((sys.getsizeof(x), gc.is_tracked(x)))}
    exec(f"{HEADER}def f(items):\n {statement}\n show(x)", space)
    for count in [5] * 4 + [*range(36), 70]:
        space["f"]([*range(count)][:])
    print(repr(statement), sizes)
    sizes.clear()
