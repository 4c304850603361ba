# uops: _BINARY_OP_MULTIPLY_MASKED _BINARY_OP_ADD_MASKED _BINARY_OP_SUBTRACT_MASKED _BINARY_OP_LSHIFT_MASKED
# uops: _BINARY_OP_MULTIPLY_MODULO _CALL_POW_3 _CALL_ROUND _CALL_MATH_GCD _CALL_MATH_ISQRT _CALL_MATH_PLAIN
# uops: _CALL_BUILTIN_PLAIN _CALL_INT_METHOD _CALL_RANDOM _BINARY_OP_RSHIFT_LONG _BINARY_OP_REMAINDER_FLOAT
# uops: _BINARY_OP_XOR_UNSIGNED _BINARY_OP_RSHIFT_UNSIGNED _BINARY_OP_REMAINDER_UNSIGNED _BINARY_OP_MULTIPLY_COMPLEX
# uops: _BINARY_OP_SCALE_COMPLEX _BINARY_OP_SQUARE_COMPLEX _CALL_COMPLEX _CALL_ABS_COMPLEX _LOAD_ATTR_COMPLEX_IMAG
# uops: _BINARY_OP_SQUARE_FLOAT
import math
import random

from driver import cases, check, each

MASK = (1 << 64) - 1
TOP = (1 << 63) - 1
PAIRS = [(3, 5), (TOP, TOP), (MASK, 63), (-TOP - 1, 1), (-7, 64), (1 << 99, 2), (True, 2), (2.0, 1), (1, -1)]
LIMITS = [0xFF, TOP, MASK, MASK + 1, -1, -(1 << 64), 0, 1.0]

check(lambda a, b: (a * b & MASK, (a * b + 1442695040888963407) & 0xFFFFFFFF, (a + b) & MASK, (a - b) & 255), *PAIRS)
check(lambda a, b: ((a << b % 99) & MASK, a >> b % 99), *PAIRS)
check(lambda a, b: (a << b) & MASK, (1, 3), (1, 64), (1, -1))
check(lambda a, limit: a * a & limit, *[(TOP - 6, limit) for limit in LIMITS])
check(lambda a, limit: (a * a + a) % limit, *[(6 - TOP, limit) for limit in LIMITS])
check(lambda a, b: a * b % 1_000_000_007, *PAIRS)
check(
    lambda a, b, m: pow(a, b, m), (2, 100, 7), (-3, 5, TOP), (5, 0, 1), (3, -1, 7), (2, 3, -5), (2, 3, 0), (TOP, TOP, 9)
)
check(lambda x: (round(x, 1), round(x)), *each(0.5, 1.5, -2.5, 2.675, 1e300, math.inf, math.nan, 7))
check(lambda a, b: (math.gcd(a, b), math.isqrt(a)), (12, -18), (0, 0), *PAIRS)
check(lambda a, b: (math.hypot(a, b), math.isnan(a), math.log(a, b)), (3.0, 4.0), (8, 2), (-1.0, 2), (1 << 2000, 2))
check(lambda n: (hash(n), n.bit_length(), hex(n), bin(n)), *each(5, -1, MASK, True, 1.5))
FLOATS = [
    (7.5, 2.0),
    (-7.5, 2.0),
    (7.5, -2.0),
    (-0.0, 1.0),
    (6.0, -3.0),
    (1.0, 0.1),
    (1.0, math.inf),
    (math.inf, 1.0),
    (1.0, 0.0),
]
check(lambda a, b: (a % b, a // b), *FLOATS)


class Fixed(random.Random):
    def random(self):
        return 0.25


@cases(*each(random.Random, Fixed))
def draws(cls):
    source = cls(5)
    draw = source.random
    return [(draw(), source.random(), source.getrandbits(70), source.randrange(10)) for _ in range(3)]


check(
    lambda a, b: (a ^ b, a | b, a & b, a % b, a >> b % 70), (MASK, MASK), (1 << 60, 0), (MASK, 64), (MASK, -3), *PAIRS
)
check(lambda a, zero: ((a ^ a) is zero, (a ^ 1) + 1, (a ^ 1) == a, float(a ^ 1)), (MASK, 0), (1 << 60, 0))


@cases(*each(88172645463325252, 1, MASK, -1))
def xorshift(state):
    buckets = [0] * 5
    for step in range(50):
        state ^= (state << 13) & MASK
        state ^= state >> 7
        state = ((state ^ step) * 0x100000001B3) & MASK
        buckets[state % 5] += state & 3
    return state, buckets


INF = math.inf
PLANE = [
    (1 + 2j, 3 - 4j),
    (complex(-0.0, 0.0), -0j),
    (complex(INF, 0), 1j),
    (1e200j, 1e200j),
    (2j, 3),
    (2.5, 1j),
    (1j, INF),
]
check(lambda a, b: (a + b, a - b, a * b), *PLANE)
check(lambda a, _: (a.real, a.imag, abs(a), a**2), *PLANE, (complex(0.0, -1), 0), (complex(1.7e308, 1.7e308), 0))
check(lambda a, b: complex(a, b), (1.0, -0.0), (-0.0, 2), (True, 1 << 70), ("1", 1))
BASES = [-1.5, 0.0, -0.0, 1e-40, 1e-160, 1e-200, 1e149, 1e155, INF, math.nan]
check(lambda a, b: a**b, *((base, 2) for base in BASES), (0.1, 2.0), (0.1, 3), (0.1, True), (3, 2.0))
