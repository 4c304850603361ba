# mode: eager
# A special form that does not apply leaves the floating-point status flags as it found them.
import ctypes
import ctypes.util
import math

import numpy as np

libm = ctypes.CDLL(ctypes.util.find_library("m"))
(SIGNALLING,) = np.array([0x7FF0_0000_0000_0001], "u8").view("f8")
INEXACT = 16 if np.finfo("g").nmant > 64 else 32
TWO, ZERO = np.float64(2), np.float64(0)


def flags_after(function, operands):
    libm.feclearexcept(-1)
    libm.feraiseexcept(4)
    function(*operands)
    return libm.fetestexcept(-1) & ~INEXACT & ~2


for function, usual, unusual in [
    # CPython compares what it converts to a float with -1.0.
    (lambda a: math.isnan(a), [TWO], [SIGNALLING]),
    (lambda a, b: a**b, [TWO, TWO], [np.float64(1e300), ZERO]),
    (lambda a, b: a != b, [1j, np.complex128(1)], [1j, ZERO]),
    (lambda a, b: max(1.5, a, b), [np.float32(1), 0.5], [np.float32(1), 5e-324]),
]:
    print([flags_after(function, operands) for operands in [usual] * 40 + [unusual, usual] * 20])
