"""Changing __code__, __defaults__, __kwdefaults__ or a cell takes effect on the next call."""

N = 22000
SOURCE = """
def outer(bias):
    def target(x, y=2, *, z=3):
        return x + y * z + bias
    def product(x, y=0, *, z=0):
        w = x * y
        return w * z - bias
    def lazy(x, y=0, *, z=0):
        yield bias
    def narrow(x):
        return bias
    return target, product, lazy, narrow
target, product, lazy, narrow = outer(1)

def simple(x, y=5):
    return x - y

def loop(n, at, change):
    total = 0
    for i in range(n):
        if i == at:
            exec(change)
        try:
            total += target(i) + simple(i)
        except TypeError as e:
            return total, i, str(e)
    return total
"""
for change in (
    "target.__code__ = product.__code__",
    "target.__code__ = narrow.__code__",
    "target.__defaults__ = (0.5,)",
    "simple.__defaults__ = (1, 2**40)",
    "simple.__defaults__ = None",
    "simple.__code__ = (lambda x, y, z: z).__code__",
    "simple.__code__ = (lambda *rest: len(rest)).__code__",
    "target.__kwdefaults__ = {'z': -7}",
    "target.__kwdefaults__['z'] = 1000",
    "target.__kwdefaults__.clear()",
    "target.__closure__[0].cell_contents = 0.125",
    "globals()['target'] = lazy",
):
    space = {}
    exec(SOURCE, space)
    print(change, "->", space["loop"](N + 10, N, change))


def self_replacing(x):
    if x == N:
        self_replacing.__code__ = (lambda x: -1).__code__
    return x * 2


print([self_replacing(i) for i in range(N + 3)][-4:])
