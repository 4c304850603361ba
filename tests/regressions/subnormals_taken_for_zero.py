# mode: eager
# CPython compares the argument with zero before it calls the library, and the comparison follows the mode.
import ctypes, math, os

libm = ctypes.CDLL("libm.so.6")
WORD, FLUSHING = (7, 0x8040) if os.uname().machine == "x86_64" else (0, 1 << 24)
FUNCTIONS = [
    lambda x: math.log(x), lambda x: math.log2(x), lambda x: math.log10(x), lambda x: math.sqrt(-x),
    lambda x: math.atan2(x, x), lambda x: math.atan2(-x, -1.5), lambda x: math.pow(x, -0.5), lambda x: math.pow(-x, 0.5),
    lambda x: math.ceil(x), lambda x: math.floor(-x), lambda x: math.sinh(x), lambda x: round(x), lambda x: abs(-x),
]  # fmt: skip

def attempt(function, value):
    try:
        return function(value)
    except (ValueError, OverflowError) as error:
        return type(error)

usual = (ctypes.c_uint32 * 8)()
libm.fegetenv(usual)
mode = type(usual)(*usual)
mode[WORD] |= FLUSHING
values = [2.0] * 30 + [5e-324, 1e-310]
libm.fesetenv(mode)
results = [[attempt(function, value) for value in values][-2:] for function in FUNCTIONS]
libm.fesetenv(usual)
print(*results, sep="\n")
