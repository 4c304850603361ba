"""Functions that share one code object still use their own globals, cells and defaults."""

import types

N = 22000
UNIT = compile(
    """
def make(offset, extra):
    def leaf(x, bonus=extra):
        return x * RATE + offset + bonus
    return leaf

def spin(n):
    total = 0
    for i in range(n):
        total += RATE
    return total
""",
    "<unit>",
    "exec",
)


def instantiate(**names):
    exec(UNIT, names)
    return names


def call_each(functions):
    out = []
    for f in functions:
        try:
            out.append(f(10))
        except NameError as e:
            out.append(str(e))
    return out[N - 1 :]


def reader(cell_value):
    def read(n):
        total = 0
        for i in range(n):
            total += cell_value if i & 1 else 1
        return total

    return read


first, second, third = instantiate(RATE=2), instantiate(RATE=0.5), instantiate(OTHER=1)
hot = first["make"](1, 0)
others = [second["make"](1, 0), first["make"](500, 0), first["make"](1, 9000), third["make"](1, 0), hot]
print(call_each([hot] * N + others))
rebuilt = types.FunctionType(hot.__code__, dict(first, RATE=-1), "leaf", (4,), (types.CellType(0.25),))
empty = types.FunctionType(hot.__code__, first, "leaf", (4,), (types.CellType(),))
print(call_each([hot] * N + [rebuilt, empty, hot]))
print(first["spin"](N), second["spin"](N), first["spin"](N))
print(types.FunctionType(first["spin"].__code__, dict(first, RATE=11))(N))
print([reader(v)(N) for v in (3, 4, 2.5, 2**63)])

top_level = compile("t = 0\nfor i in range(22000):\n    t += RATE", "<top>", "exec")
for local_names in ({}, {"RATE": 100}):
    exec(top_level, first, local_names)
    print(local_names["t"])
