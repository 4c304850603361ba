"""Works through exercises in mechanics, transforms, sums and linear algebra."""

from collections.abc import Iterator

import sympy
from inputs import print_digest

t, s = sympy.symbols("t s", positive=True)
k = sympy.Symbol("k", integer=True, positive=True)
position = sympy.Function("position")(t)


def exercises(order: int) -> Iterator[object]:
    spring = position.diff(t, t) + 2 * position.diff(t) + (order + 1) * position
    motion = sympy.dsolve(sympy.Eq(spring, sympy.cos(t))).rhs
    yield motion
    yield sympy.trigsimp(sympy.expand(spring.subs(position, motion).doit()))
    response = sympy.apart((s + order) / ((s + 1) ** 2 * (s**2 + order)), s)
    yield sympy.inverse_laplace_transform(response, s, t)
    yield sympy.integrate(t**order * sympy.cos(k * t), (t, 0, sympy.pi))
    yield sympy.integrate(sympy.exp(2 * t) * sympy.cos(order * t) * t, t)
    yield sympy.summation(k**order / 2**k, (k, 1, sympy.oo))
    yield sympy.tan(sympy.sin(order * t)).series(t, n=8)
    yield sympy.Matrix([[order, t, 0], [t, order, t], [0, t, order]]).diagonalize()


print_digest(answer for order in range(1, 6) for answer in exercises(order))
