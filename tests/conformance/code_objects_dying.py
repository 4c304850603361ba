"""Hot functions, classes and namespaces can be thrown away, are then freed, and leave nothing stale behind."""

import gc
import weakref

N = 20000
SOURCE = """
class Item:
    def get(self):
        return {k}
def leaf(item):
    return item.get() + {k}
def run(n):
    total = 0
    item = Item()
    for _ in range(n):
        total += leaf(item)
    return total
"""


def generations(count):
    totals, watched = [], []
    for k in range(count):
        space = {}
        exec(SOURCE.format(k=k), space)
        totals.append(space["run"](N) // N)
        watched.append([weakref.ref(o) for o in (space["run"], space["run"].__code__, space["Item"])])
        del space
        gc.collect()
    gc.collect()
    print(totals)
    print("still alive", [sum(row[c]() is not None for row in watched) for c in range(3)])


def replaced_callee(rounds):
    total = 0
    for k in range(rounds):
        callee = eval(f"lambda x: x % 7 + {k}")
        for i in range(1000):
            total += callee(i)
    return total


def erases_itself():
    space = {"N": N}
    exec(
        "def run():\n total = 0\n for i in range(N + 50):\n  total += i\n"
        "  if i == 20000:\n   globals().clear()\n return total",
        space,
    )
    return space.pop("run")(), space


def local_class(k):
    class Table:
        def __getitem__(self, i):
            return i + k

    table = Table()
    total = 0
    for i in range(200):
        total += table[i]
    return total


generations(12)
print(replaced_callee(60))
print(erases_itself())
print(sum(local_class(k) for k in range(300)))
