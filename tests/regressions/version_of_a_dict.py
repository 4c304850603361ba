# mode: eager
# In 3.13, a C extension may keep what it has read from a dict for as long as the dict's version stays the same.
import ctypes

count = 0


def version(table):
    return ctypes.c_uint64.from_address(id(table) + 24).value >> 12


def changes(table):
    global count
    seen = set()
    for number in range(60):
        first, second = version(table), version(globals())
        table["known"] = count = [number]
        third = version(table)
        table[number] = None
        seen.add((first != third, third != version(table), second != version(globals())))
    return seen


print(changes({"known": None}))
