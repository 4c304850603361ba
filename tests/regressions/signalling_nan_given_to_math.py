# mode: eager
# CPython compares what it converts to a float with -1.0, which raises a flag for a signalling NaN.
import ctypes
import ctypes.util
import math

import numpy as np

libm = ctypes.CDLL(ctypes.util.find_library("m"))
(SIGNALLING,) = np.array([0x7FF0_0000_0000_0001], "u8").view("f8")


def is_nan(value):
    return math.isnan(value)


def raised_by(value):
    libm.feclearexcept(-1)
    is_nan(value)
    return libm.fetestexcept(1)


print([raised_by(value) for _ in range(40) for value in (np.float64(2), SIGNALLING)])
