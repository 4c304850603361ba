# mode: eager
# The tuple that these iterators keep for reuse adds to the count of each item.
import sys

def counts(named, items):
    return (
        [sys.getrefcount(value) for key, value in named.items()],
        [sys.getrefcount(items[index]) for index, item in enumerate(items)],
        [sys.getrefcount(*(second,)) for first, second in zip(items, named.values())],
    )

for _ in range(4):
    print(counts({key: [] for key in "abcdef"}, [[] for _ in range(6)]))
