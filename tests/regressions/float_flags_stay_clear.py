# mode: eager
# numpy reads these flags after it has called Python code, and warns of whatever the JIT's own arithmetic raised.
import ctypes
import ctypes.util

libm = ctypes.CDLL(ctypes.util.find_library("m"))


def raised_by(action):
    libm.feclearexcept(-1)
    action()
    return libm.fetestexcept(-1)


def count():
    total = 0
    for number in range(50):
        total += number
    return total


def nothing():
    return None


print({raised_by(action) for _ in range(50) for action in (count, nothing)})
