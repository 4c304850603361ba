# mode: eager
# CPython computes these on magnitudes and sets the sign afterwards, so they round the other way for negative operands.
import ctypes, os

libm = ctypes.CDLL("libm.so.6")
SHIFT = 10 if os.uname().machine == "x86_64" else 22
INF, NAN = float("inf"), float("nan")
QUOTIENTS = [(-5, 3), (5, -3), (-5, -3), (0, -3), (1 << 53, 3), (-1, 1 << 53), (1, 0)]
POWERS = [(-2.5, 1.0), (-2.0, 63.0), (-0.1, 2.0), (-0.1, -3.0), (-0.0, 3.0), (-0.0, 2.0), (0.0, -1.0), (-8.0, 0.5)]
POWERS += [(-1.0, NAN), (1.0, NAN), (NAN, 0.0), (-1.0, INF), (-0.5, INF), (-INF, -3.0), (-INF, -0.5), (0.0, INF)]

def attempt(function, a, b):
    try:
        return function(a, b)
    except ZeroDivisionError as error:
        return str(error)

def divide(a, b):
    return a / b

def power(a, b):
    return a ** b

for direction in range(4):
    libm.fesetround(direction << SHIFT)
    quotients = [attempt(divide, a, b) for a, b in [(1, 2)] * 30 + QUOTIENTS]
    powers = [attempt(power, a, b) for a, b in [(2.0, 2.0)] * 30 + POWERS]
    libm.fesetround(0)
    print(quotients[30:], powers[30:])
