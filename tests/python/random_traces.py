"""Replays traces made from the DSL's expansions, without the recorder: `random_traces.py cases|programs SEED COUNT`.

Each instruction of a function becomes a chain of all its expansions, and replay links the first that fits, so a new
uop is covered as soon as it is defined. `cases` runs one operation on awkward values, which the optimizer knows
either not at all or as constants. `programs` runs random loops. The last line printed is a summary in JSON.
"""

import array
import collections
import dis
import gc
import itertools
import json
import math
import random
import sys

from uoplift import _native
from uoplift._inspect import library, replay, terms
from uoplift._inspect.capture import Capture

INTS = [0, 1, -1, 2, 3, -7, 63, 64, 255, 1025, 2**30 - 1, 2**30, -(2**30), 2**53 + 1, 2**62, 2**63 - 1, 1 - 2**63]
FLOATS = [0.0, -0.0, 0.5, -2.5, 3.0, 1e308, 5e-324, 2.0**63, math.inf, math.nan]
OPERATORS = "+ - * / // % << >> & | ^ < <= == != > >=".split()


class Point:
    scale = 3

    def __init__(self):
        self.x, self.y = 1.5, 2


class Slotted:
    __slots__ = ("x", "y")

    def __init__(self):
        self.x = 7


def containers():
    arrays = [array.array(code, [1, 2, 3]) for code in "dfqiIhHbB"]
    sequences = [[], [1, 2.0, "a"], [3, 1], (), (4, 5.0), "", "a", "ab c", "é", b"ab", bytearray(b"ab"), range(1, 9, 3)]
    return [*sequences, *arrays, {}, {1: 2, "a": 3.0}, {1, "a"}, frozenset([2]), collections.deque([1, 2])]


def value(rng):
    small = [0, 1, 2, -1, "a"]
    others = [True, False, None, 2**64, -(2**70), Point(), Slotted()]
    return rng.choice(rng.choice([INTS, INTS, small, small, FLOATS, FLOATS, containers(), containers(), others]))


# Each of these takes time or memory in proportion to the value of an int.
COSTLY = ("**", "<<", "*", "pow", "mul", "shift", "comb", "perm", "factorial", "round", "just", "center", "zfill")
COSTLY += ("byte", "bits", "expandtabs", "range")
STATEMENTS = [
    *("r = -a", "r = ~a", "r = not a", "r = a is b", "r = a is None", "r = a in b", "r = a[b]", "r = a[b:c]"),
    *("a[b] = c", "del a[b]", "r, s = a", "r, *s = a", "r = a, b", "r = [a, b]", "r = {a: b}", "r = {a, b}"),
    *("r = a.x", "r = a.scale", "a.x = b", "a.y = b", "r = f'{a}'", "r = a if b else c", "r = [*a]", "r = a ** b"),
    "for r in a:\n        break",
]
# Their results differ from object to object, or from run to run.
UNSTEADY = ("hash", "repr", "ascii", "format", "str", "object", "Random", "super", "__new__")
CALLABLES = [name for name in library.OBJECTS if not any(part in name.split(".") for part in UNSTEADY[:-1])]
CALLABLES += [name for name in library.OBJECTS if name.startswith("str.") and "format" not in name]


def case(rng):
    """Source for `f`, its globals and its arguments."""
    values, names = [value(rng) for _ in range(3)], {}
    match rng.randrange(6):
        case 0 | 1:
            statement = rng.choice(["r = a {} b", "r = a; r {}= b"][: rng.choice([1, 2])]).format(rng.choice(OPERATORS))
            statement = statement.replace("<==", "<=").replace(">==", ">=").replace("===", "==").replace("!==", "!=")
        case 2 | 3:
            statement = rng.choice(STATEMENTS)
        case _:
            name = rng.choice(CALLABLES)
            owner, _, method = name.partition(".")
            instances = [it for it in [*containers(), 5, 2.5] if type(it).__name__ == owner and method]
            arguments = ", ".join("abc"[bool(instances) : rng.randint(1, 3)])
            values[0] = rng.choice(instances or values[:1])
            names["call"] = library.OBJECTS[name]
            statement = f"r = {f'a.{method}' if instances else 'call'}({arguments})  # {name}"
    if any(word in statement for word in COSTLY) and not (statement.count("*") == 1 and all(map(is_number, values))):
        values = [it % 70 if type(it) is int and (index or "(" in statement or "*" in statement) else it
                  for index, it in enumerate(values)]  # fmt: skip
    # A global is a constant to the optimizer.
    known = {name: it for name, it in zip("abc", values, strict=True) if rng.random() < 0.4}
    unknown = {name: it for name, it in zip("abc", values, strict=True) if name not in known}
    source = f"def f({', '.join(unknown)}):\n    r = None\n    {statement}\n    return r\n"
    return source, names | known, list(unknown.values())


def is_number(it):
    return type(it) in (int, float, bool)


def expression(rng, depth=0):
    match rng.randrange(9 if depth < 3 else 3):
        case 0 | 1:
            return rng.choice("abci")
        case 2:
            return repr(rng.choice([*INTS[:11], 0.5, 3.0]))
    left, right = expression(rng, depth + 1), expression(rng, depth + 1)
    shapes = ["({} + {})", "({} - {})", "({} * {} % 1000003)", "({} // ({} or 1))", "({} < {})", "min({}, {})"]
    shapes += ["({}, {})[i & 1]", "(xs[i % 3] + {})", "(p.x if {} else {})", "abs({})", "(i << 40 ^ i + {} % 2 // 1)"]
    return rng.choice(shapes[:-1] if depth else shapes).format(left, right)


def statement(rng, indent, depth=0):
    shapes = ["{v} = {e}", "{v} += {e}", "a, b = b, {e}", "xs[i % 3] = {e}", "p.x = {e}", "ys.append(({e}, {v}))"]
    shapes += ["zs = xs", "zs[0] = {e}", "zs = [{e}, c]", "d[i & 3] = {e}"]
    if depth < 2 and rng.random() < 0.3:
        inner = [statement(rng, indent + "    ", depth + 1) for _ in range(2)]
        if rng.random() < 0.3:
            return f"{indent}for j in range(i % 3):\n{inner[0]}"
        return f"{indent}if {expression(rng)} > {expression(rng)}:\n{inner[0]}{indent}else:\n{inner[1]}"
    return indent + rng.choice(shapes).format(v=rng.choice("abc"), e=expression(rng)) + "\n"


def program(rng):
    body = "".join(statement(rng, " " * 8) for _ in range(rng.randint(1, 6)))
    source = f"def f(a, b, c, xs, ys, zs, p, d):\n    for i in range(12):\n{body}    return a, b, c, zs\n"
    numbers = rng.choice([INTS, INTS[:8], FLOATS[:5], INTS + FLOATS])
    return source, {}, [*rng.choices(numbers, k=3), rng.choices(numbers, k=3), [], [0], Point(), {}]


def trace_of(function, arguments):
    """The file's text, and the uops of each step."""
    code = function.__code__
    instructions = list(dis.get_instructions(code))
    ends = [following.offset for following in instructions[1:]] + [len(code.co_code)]
    end_of = {it.offset: end for it, end in zip(instructions, ends, strict=True)}
    lines, steps = ["- 1..1 _START_EXECUTOR"], [["_START_EXECUTOR"]]
    for it in instructions[1:]:
        if it.opname == "EXTENDED_ARG":
            continue
        end, expansions = end_of[it.offset], _native.expansions(it.opname, it.arg or 0)
        target = end_of[it.jump_target] if it.opname == "FOR_ITER" else it.jump_target
        following = target if it.opname.startswith("JUMP") else None if it.opname == "RETURN_VALUE" else end
        for index, uops in enumerate(expansions or [[("_NOP", 0)]]):
            links = f"next at{following}_0" if following in end_of and expansions else "next exit"
            links += f" taken at{target}_0" if target is not None else ""
            links += f" retry at{it.offset}_{index + 1}" if index + 1 < len(expansions) else ""
            place = f"at{it.start_offset}_0" if index == 0 else f"at{it.offset}_{index}"
            text = " ".join(f"{name}({oparg})" for name, oparg in uops)
            lines.append(f"{place}: {it.start_offset // 2}..{it.offset // 2}..{end // 2} {text} {links}")
            steps.append([name for name, _ in uops])
    local = [(argument,) for argument in arguments] + [()] * (code.co_nlocals - len(arguments))
    state = Capture([code]).state((function, local, [], ()))
    lines.append(f"entry({', '.join(map(spell, state['entry']))})")
    lines += [f"{it['name']} = {it['sort']}({', '.join(map(spell, it['parts']))})" for it in state["objects"]]
    return "\n".join(["uoplift-trace 1", f'const $f = code "f" locals {code.co_nlocals}', "in $f", *lines]), steps


def spell(term: terms.Term):
    if isinstance(term, list):
        return f"[{', '.join(map(spell, term))}]"
    return term if isinstance(term, str) else json.dumps(term["text"], ensure_ascii=False)


def main():
    kind, seed, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    gc.disable()
    gc.freeze()
    outcomes, used, failures = collections.Counter(), set(), []
    for number in itertools.islice(itertools.count(seed * 1_000_000), count):
        source, names, arguments = (case if kind == "cases" else program)(random.Random(number))
        # If the process dies, this is what it was doing.
        print(number, repr(source), names, arguments, flush=True)
        exec(source, names)
        text, steps = trace_of(names["f"], arguments)
        try:
            verdict = replay.compare(text, [])
        except (ValueError, RuntimeError) as error:
            verdict = {"end": "refused", "linked": [], "difference": isinstance(error, RuntimeError) and str(error)}
        outcomes[verdict["end"]] += 1
        used.update(name for step in verdict["linked"] for name in steps[step])
        if verdict["difference"]:
            failures.append({"number": number, "source": source, "difference": verdict["difference"], "trace": text})
    print(json.dumps({"outcomes": outcomes, "uops": sorted(used), "failures": failures}))


if __name__ == "__main__":
    main()
