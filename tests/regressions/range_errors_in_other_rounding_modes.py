# mode: eager
# An overflow or underflow that rounds to a finite float other than zero is still an error.
import ctypes, math, os

libm = ctypes.CDLL("libm.so.6")
UPWARD, TOWARD_ZERO = (2 << 10, 3 << 10) if os.uname().machine == "x86_64" else (1 << 22, 3 << 22)

def attempts(function, values):
    seen = []
    for value in values:
        try:
            seen.append(function(value))
        except OverflowError as error:
            seen.append(str(error))
    return seen[-2:]

libm.fesetround(UPWARD)
small = attempts(lambda x: x ** 5.0, [2.0] * 50 + [5e-324])
libm.fesetround(TOWARD_ZERO)
large = attempts(lambda x: math.exp(x), [0.0] * 50 + [1e9])
# CPython's own compiler may have folded this one.
folded = attempts(lambda x: math.exp(x), [0.0] * 50 + [-1.0])
libm.fesetround(0)
print(small, large, folded)
