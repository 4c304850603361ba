"""Programs and trace files that can be made as wide or as long as one likes. Each takes its size."""

import random
from collections.abc import Callable, Iterable

Shape = Callable[[int], str]

PROGRAMS: dict[str, Shape] = {}
"""Each defines `kernel(rounds)`."""
TRACES: dict[str, Shape] = {}


def program(shape: Shape) -> Shape:
    return PROGRAMS.setdefault(shape.__name__, shape)


def trace(shape: Shape) -> Shape:
    return TRACES.setdefault(shape.__name__, shape)


def _kernel(setup: Iterable[str], body: Iterable[str], result: str, before: Iterable[str] = ()) -> str:
    lines = [*before, "def kernel(rounds):", *(f"    {line}" for line in setup), "    for i in range(rounds):"]
    return "\n".join([*lines, *(f"        {line}" for line in body), f"    return {result}", ""])


def _each(size: int, *lines: str) -> list[str]:
    """The lines for each `k`, in which `j` is the next one and `bit` one of twenty."""
    return [line.format(k=k, j=(k + 1) % size, bit=1 << 8 + k % 20) for k in range(size) for line in lines]


def _all(size: int) -> str:
    return f"[{', '.join(_each(size, 'v{k}'))}]"


_SHUFFLE = "x = (x * 1103515245 + 12345) & 0x3FFFFFFF"


@program
def live_floats(size: int) -> str:
    pick = random.Random(size).randrange
    body = [f"v{k} = v{pick(size)} * 0.5 + sin(v{pick(size)})" for k in range(size)]
    return _kernel(_each(size, "v{k} = {k}.5"), body, _all(size), ["from math import sin"])


@program
def counters_in_branches(size: int) -> str:
    return _kernel(
        ["x = 1", *_each(size, "v{k} = {k}")], [_SHUFFLE, *_each(size, "if x & {bit}: v{k} += 1")], _all(size)
    )


@program
def shift_register(size: int) -> str:
    body = [*_each(size, "v{k} = v{j}"), f"v{size - 1} = i * 0.5 if i & 1 else i"]
    return _kernel(_each(size, "v{k} = 0"), body, _all(size))


@program
def mixed_numbers(size: int) -> str:
    body = _each(size, "v{k} = values[(i + {k}) % 5] + values[(i // 5 + {k}) % 5]")
    return _kernel(["values = [1, 2.5, True, 10**20, 3]", *_each(size, "v{k} = 0")], body, _all(size))


@program
def live_objects(size: int) -> str:
    return _kernel(_each(size, "v{k} = ({k}, 0)"), _each(size, "v{k} = (v{j}[1], str(i))"), _all(size))


@program
def foreign_calls(size: int) -> str:
    return _kernel(_each(size, "v{k} = {k}"), _each(size, "v{k} = hash(v{j} + i) % 5003"), _all(size))


@program
def unpacking(size: int) -> str:
    setup = [f"rows = [[[k, n] for k in range({size})] for n in range(3)]"]
    return _kernel(setup, [f"{_all(size)} = rows[i % 3]"], _all(size))


@program
def elif_chain(size: int) -> str:
    body = [f"x = i % {size}", "if x < 0: pass", *_each(size, "elif x == {k}: total += i ^ {k}")]
    return _kernel(["total = 0"], body, "total")


@program
def straight_line(size: int) -> str:
    return _kernel(["x = 1"], _each(size, "x = (x * 31 + i + {k}) % 1000003"), "x")


@program
def inner_loops(size: int) -> str:
    return _kernel(["x = 1"], _each(size, "for n in range(2): x = (x + n + {k}) & 0xFFFF"), "x")


@program
def classes(size: int) -> str:
    before = _each(size, "class C{k}:", "    def step(self, x): self.last = x; return x + {k}")
    return _kernel(["x = 0", *_each(size, "v{k} = C{k}()")], _each(size, "x = v{k}.step(x) & 0xFFFF"), "x", before)


@program
def handlers(size: int) -> str:
    body = _each(size, "try: v{k} += table[(i + {k}) % 4]", "except KeyError: v{k} -= 1")
    return _kernel(["table = {0: 1, 1: 2, 2: 3}", *_each(size, "v{k} = 0")], body, _all(size))


@program
def linked_objects(size: int) -> str:
    before = ["kept = [None]", "class Node:", "    __slots__ = 'left', 'right'"]
    body = ["kept[0] = first = node = Node()", *_each(size, "node.left = node.right = Node()", "node = node.left")]
    return _kernel([], body, "first.left is first.right", before)


def _trace(steps: Iterable[str], count: int = 1, stack: int = 0) -> str:
    header = ["uoplift-trace 1", f"stack {stack}", f'const $f = code "f" locals {count} frame 65536', "in $f"]
    return "\n".join([*header, *steps, "- _NOP next exit", ""])


_ADD = "- _GUARD_TOS_FLOAT _GUARD_NOS_FLOAT _BINARY_OP_ADD_FLOAT _POP_TOP_FLOAT _POP_TOP_FLOAT"
_STORE = "- _SWAP_FAST({k}) _POP_TOP"


@trace
def deep_stack(size: int) -> str:
    return _trace(["- _LOAD_FAST(0)"] * size + ["- _POP_TOP"] * size)


@trace
def guards_on_a_deep_stack(size: int) -> str:
    return _trace(_each(size, "- _LOAD_FAST({k})") + [_ADD] * (size - 1), size)


@trace
def deep_stack_at_the_start(size: int) -> str:
    return _trace(["- _START_EXECUTOR[0, 0, 0]"], stack=size)


@trace
def many_operands(size: int) -> str:
    return _trace([*_each(size, "- _LOAD_FAST({k})"), f"- _BUILD_TUPLE({size})", "- _POP_TOP"], size)


@trace
def many_locals(size: int) -> str:
    body = _each(size, "- _LOAD_FAST({k})", "- _LOAD_FAST({j})", _ADD, _STORE)
    return _trace(["top: _NOP", *body, "- _NOP next top"], size)


@trace
def branches_to_one_place(size: int) -> str:
    return _trace([*_each(size, "- _LOAD_FAST({k})", "- _POP_JUMP_IF_TRUE(1) taken end"), "end: _NOP"], size)


@trace
def nested_loops(size: int) -> str:
    ends = _each(size, "- _LOAD_FAST({k}) _POP_JUMP_IF_TRUE(1) taken head{k}")
    return _trace([*_each(size, "head{k}: _NOP"), *reversed(ends)], size)


@trace
def loops_in_a_row(size: int) -> str:
    loop = ["head{k}: _LOAD_FAST(0)", "- _LOAD_FAST(1)", _ADD, "- _SWAP_FAST(0) _POP_TOP"]
    return _trace(_each(size, *loop, "- _CHECK_PERIODIC _LOAD_FAST({j}) _POP_JUMP_IF_TRUE(1) taken head{k}"), size + 2)


@trace
def random_jumps(size: int) -> str:
    pick = random.Random(size).randrange
    steps = ["s{k}: _LOAD_FAST({j})", _STORE, "- _LOAD_FAST({k}) _POP_JUMP_IF_TRUE(1) taken s{to}"]
    return _trace([step.format(k=k, j=pick(size), to=pick(size)) for k in range(size) for step in steps], size)


@trace
def shared_parts(size: int) -> str:
    return _trace((["- _LOAD_FAST(0)"] * 24 + ["- _BUILD_TUPLE(24)", "- _SWAP_FAST(0) _POP_TOP"]) * (size // 10))


@trace
def long_texts(size: int) -> str:
    text = "x" * 20 * size
    header = ["uoplift-trace 1", f'const $f = code "{text}" from "{text}":1', f'const $s = str "{text}"', "in $f"]
    return "\n".join([*header, f"line 1 | {text}", *["- _LOAD_CONST(0)[$s]", "- _POP_TOP"] * size, ""])
