"""Running hot leaves no mark on a code object's bytes, hash, equality, listing or copies."""

import copy
import dis
import marshal
import types

N = 25000
SOURCE = """
def branchy(n):
    total = 0
    for i in range(n):
        if i % 3:
            total += leaf(i)
        else:
            total -= 1000
    return total
def leaf(x):
    return x & 7
def stream(n):
    while n:
        n -= 1
        yield n
"""


def build():
    space = {}
    exec(SOURCE, space)
    return space


def facts(code):
    return {
        "bytes": code.co_code,
        "hash": hash(code),
        "consts": code.co_consts,
        "lines": list(code.co_lines()),
        "positions": list(code.co_positions()),
        "listing": [(i.opname, i.arg, i.offset) for i in dis.get_instructions(code)],
        "marshal": marshal.dumps(code, 2),
        "shape": (code.co_stacksize, code.co_flags),
    }


hot, cold = build(), build()
names = ("branchy", "leaf", "stream")
index = {hot[name].__code__: name for name in names}
print(hot["branchy"](N), sum(v for v in hot["stream"](N)))
for name in names:
    code, twin = hot[name].__code__, cold[name].__code__
    after, expected = facts(code), facts(twin)
    print(name, [key for key in after if after[key] != expected[key]], code == twin, index.get(code))
    print("   ", code.replace() == twin, marshal.loads(marshal.dumps(code)) == twin, copy.copy(code) is code)

code = hot["branchy"].__code__
print(types.FunctionType(marshal.loads(marshal.dumps(code)), hot)(N))
edited = code.replace(co_consts=tuple(0.5 if c == 1000 else c for c in code.co_consts))
print(types.FunctionType(edited, hot)(N), hot["branchy"](N))
print(type(hot["stream"](1)) is types.GeneratorType, hot["stream"](1).gi_code is hot["stream"].__code__)
