# mode: eager
# `insort` finds the key of the new item before it asks for the length of the list.
import bisect

def insert(i):
    items, seen = [1, 3, 5, 7], []
    def key(item):
        seen.append(item)
        if len(seen) == 1:
            items.pop() if i % 2 else items.extend([9, 11, 13])
        return item
    bisect.insort(items, 12, key=key)
    return items, seen

print(*[insert(i) for i in range(40)], sep="\n")
