"""The type of ** depends on operand values; later arithmetic must see the int, float or complex it gave."""

N = 20000


def general(a, b):
    s = a + b
    return a**b + s


def square(a, _):
    return a**2 - a


def root(a, _):
    return a**0.5 * 2.0


def of_two(_, b):
    x = 2
    x **= b
    return x + 1


def modular(a, b):
    return pow(a, b, 91) + 1


def drive(fn, warm, edges):
    out = []
    for a, b in warm + edges:
        try:
            out.append(fn(a, b))
        except (ArithmeticError, ValueError) as e:
            out.append(f"{type(e).__name__}: {e}")
    for pair, value in zip(edges, out[N:]):
        if isinstance(value, complex):
            value = complex(round(value.real, 9), round(value.imag, 9))
        print(fn.__name__, pair, type(value).__name__, value)


ints = [(i % 9, i % 4) for i in range(N)]
floats = [(i % 9 + 0.5, i % 4 + 0.5) for i in range(N)]
inf = float("inf")
drive(general, ints, [(2, -1), (-2, -3), (0, -1), (0, 0), (-2, 63), (2, 63), (7, 40), (-1, 2**64 + 1)])
drive(general, floats, [(-4.0, 0.5), (-4.0, 2.0), (0.0, -1.0), (10.0, 400.0), (-1.0, inf), (inf - inf, 0.0)])
drive(square, floats, [(1e200, 0), (-0.0, 0), (inf, 0), (2**32, 0)])
drive(root, floats, [(-9.0, 0), (-0.0, 0), (-inf, 0), (-4, 0), (16, 0)])
drive(of_two, ints, [(0, -2), (0, 30), (0, 64), (0, -2000), (0, 1.0), (0, True)])
drive(modular, ints, [(3, -1), (7, -1), (-5, 3), (2**70, 2**70)])
