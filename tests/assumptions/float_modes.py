"""Rounding directions and flushing to zero, set before or after compiling, and on one thread of two."""

import ctypes
import math
import platform
import struct
import threading
from functools import partial

from driver import across

libm = ctypes.CDLL("libm.so.6")
# The word of `fenv_t` that controls arithmetic on doubles, and the bits of it that flush.
WORD, FLUSHING, DIRECTIONS = {
    "x86_64": (7, [0x8000, 0x8040], [0x400, 0x800, 0xC00]),
    "aarch64": (0, [1 << 24], [1 << 22, 2 << 22, 3 << 22]),
}[platform.machine()]
USUAL = (ctypes.c_uint32 * 8)()
libm.fegetenv(USUAL)


def set_mode(direction=0, flushing=0):
    environment = type(USUAL)(*USUAL)
    environment[WORD] |= flushing
    libm.fesetenv(environment)
    libm.fesetround(direction)


MODES = [partial(set_mode, direction) for direction in DIRECTIONS] + [partial(set_mode, 0, bits) for bits in FLUSHING]
TINY, SUBNORMAL, HUGE, TENTH, THREE, TIE = 3e-308, 5e-324, 1.7e308, 0.1, 3.0, 2.5
WIDE, NEAR = 2**53 + 1, -(2**63) + 513
wide = [WIDE, WIDE + 2, -WIDE, NEAR, -NEAR, 2**60 + 129, 2**53, -(2**53), 7]
floats = [TIE, -TIE, 3.5, 0.5, -0.5, 2.4, 2.6, 0.49999999999999994, 2.0**52 + 1, SUBNORMAL, -SUBNORMAL, TINY, 0.0, -0.0]
sums = [
    [1e16, 1e-20, -1e16],
    [1e-30, 1.0, 1e-30, -1.0],
    [TENTH] * 10,
    [1.0, -1.0],
    [TINY, -2.9e-308],
    [-0.0],
    [WIDE, 0.5],
]
texts = ["0.1", "1e23", "0.30000000000000004441", "123456789012345678", "1e-320", "2.3e-308", "8.5e-40"]

CASES = {
    "constants": "TENTH + THREE, TENTH - THREE, TENTH * THREE, TENTH / THREE, math.sqrt(THREE), HUGE * THREE",
    "zeros": "THREE - THREE, THREE + -THREE, 0.0 * -THREE, TIE - 2.5 + 0.0",
    "subnormal": "TINY / 4.0, TINY * 0.5 > 0.0, SUBNORMAL + SUBNORMAL, SUBNORMAL * HUGE, math.sqrt(SUBNORMAL)",
    "decisions": "SUBNORMAL > 0.0, SUBNORMAL == 0, not SUBNORMAL, math.ceil(SUBNORMAL), max(0.0, SUBNORMAL)",
    "wide_constants": "float(WIDE), WIDE * 1.0, NEAR + 0.5, WIDE / 3, 1 / THREE",
    "wide_ints": "[(float(n), n * 1.0, math.fabs(n), complex(n, 0).real) for n in wide]",
    "rounding": "[(round(x), math.floor(x), math.ceil(x), int(x), x // TENTH, x % TENTH, x % -1.0) for x in floats]",
    "complex": "[(z.real, z.imag) for z in (complex(TENTH, TINY) * complex(THREE, 0.5), complex(TENTH, THREE) ** 2)]",
    "sums": "[(sum(items), sum(x for x in items)) for items in sums]",
    "sums_of_wide_ints": "[(sum((THREE, -0.0, n)), sum([THREE, n]), sum(x for x in (THREE, n, True))) for n in wide]",
    "sums_from_a_start": "[(sum((n,), THREE), sum((x for x in (n, TIE)), 1), sum((TIE,), n)) for n in wide]",
    "parsing": "[float(text) for text in texts]",
    "squares": "[x**2 for x in (*floats, TENTH, 1.1, -1.3, 3.0)]",
    "library": "math.exp(TENTH), math.sin(THREE), TENTH**THREE, THREE**2, math.log(3), math.atan2(TINY, THREE)",
}


def bits(value):
    """Printing a float would itself depend on the mode."""
    if isinstance(value, list | tuple):
        return [*map(bits, value)]
    return struct.pack(">d", value).hex() if isinstance(value, float) else value


def run(name, expression, first, *later):
    read = eval(f"lambda: bits(({expression}))")
    first()
    across(read, *later, set_mode, name=name)


for name, expression in CASES.items():
    run(f"{name}_after", expression, set_mode, *MODES)
    run(f"{name}_before", expression, MODES[0], MODES[1])
    run(f"{name}_flushed_before", expression, MODES[-1])


def on_another_thread(mode):
    thread = threading.Thread(target=lambda: (mode(), print([shared() for _ in range(20)][-1])))
    thread.start()
    thread.join()


shared = eval(f"lambda: bits(({CASES['constants']}, {CASES['subnormal']}))")
across(shared, *(partial(on_another_thread, mode) for mode in MODES), name="threads")
assert math.fsum([TENTH, 0.2]) > 0.3  # The usual mode is back.
