"""Exceptions and recursion stay in compiled code."""

import pytest

import harness

CAUGHT = """
    def check(i):
        if i % 3 == 0:
            raise ValueError(i)
        return i
    def large(i):
        for _ in range(2):
            i = check(i) + len([i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i])
            i = i - len([i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i, i])
        return i
    def hot(n):
        table, total = {{1: 2}}, 0
        for i in range(n):
            try:
                try:
                    {}
                finally:
                    total += 1
            except (ValueError, KeyError) as error:
                total += len(error.args)
        return total
    print(hot(6000))
"""


@pytest.mark.parametrize("statement", ["raise KeyError", "total += table[i % 2]", "check(i)", "large(i)", "int('x')"])
def test_a_loop_that_raises_and_catches_stays_compiled(statement):
    [region] = harness.regions_run(harness.compare(CAUGHT.format(statement)), function="hot")
    assert region["runs"] < 100, region


FIB = """
    def fib(n):
        {}
        return n if n < 2 else fib(n - 1) + fib(n - 2)
    print(fib(18))
"""


def test_recursion_without_foreign_code_makes_no_frames():
    operations = harness.operations(FIB.format(""), function="fib")
    assert "recurse" in operations and "push_frame" not in operations


def test_recursion_with_foreign_code_has_real_frames():
    operations = harness.operations(FIB.format("ascii(n)"), function="fib")
    assert "run_frame" in operations and "recurse" not in operations


LEAVING = """
    import sys, traceback
    class Node:
        def __init__(self, depth):
            self.children = [Node(depth - 1), Node(depth - 1)] if depth else []
    class Noisy:
        def __del__(self):
            frames = traceback.walk_stack(sys._getframe(1))
            print([(frame.f_locals.get("depth"), frame.f_locals.get("half"), line) for frame, line in frames])
    def walk(node, depth, scale):
        half, total = depth * 0.5, 1
        taken = pool.pop() if pool else None
        for child in node.children:
            total += walk(child, depth + 1, scale)
        return total + (scale // depth if depth > 8 else 0) + int(half)
    pool, tree = [], Node(9)
    print([walk(tree, 0, 3) for _ in range(20)])
    try:
        {}
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__.tb_next)
        print(repr(error), [(frame.f_locals["half"], frame.f_locals["total"], line) for frame, line in frames][-40:])
"""


@pytest.mark.parametrize("stress", [(), ("--stress-exits",)])
@pytest.mark.parametrize(
    "statement",
    [
        "print(walk(tree, 0, 2.5), walk(tree, 0, 1 << 70))",
        "walk(tree, 0, None)",
        "pool += [Noisy() if i % 50 == 0 else [i] for i in range(500)]; print(walk(tree, 0, 3))",
        "tree.children[1].children[0].children.append(tree); walk(tree, 0, 3)",
    ],
)
def test_frameless_calls_get_their_frames_when_compiled_code_is_left(statement, stress):
    stats = harness.compare(LEAVING.format(statement), options=("--eager", *stress))
    assert stats["rules"]["recurse"] and harness.regions_run(stats, function="walk")
