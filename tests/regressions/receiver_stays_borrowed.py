# mode: eager
# C code that wants the only reference, as numpy's `resize` does, finds it while the recorder runs too.
import sys


def hot():
    counts = set()
    for _ in range(3):
        local = bytearray(1)
        counts.add(sys.getrefcount(local))
    return counts


print(hot())
