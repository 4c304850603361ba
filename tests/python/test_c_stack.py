"""Python recursion takes little or no C stack in the interpreter, and C code at its bottom counts on the rest."""

import pytest

import harness

PROGRAM = """
import json, sys, threading

sys.setrecursionlimit(100_000)

def by_call(depth, leaf):
    return by_call(depth - 1, leaf) + 0 if depth else leaf()

def by_keyword(depth, leaf):
    return by_keyword(*(depth - 1,), **{"leaf": leaf}) if depth else leaf()

def by_generator(depth, leaf):
    def level(depth):
        if depth:
            for value in level(depth - 1):
                yield value
        else:
            yield leaf()
    return list(level(depth))[0]

class Chain:
    def __init__(self, depth, leaf):
        self.depth, self.leaf = depth, leaf
    def __getitem__(self, depth):
        return self[depth - 1] if depth else self.leaf()
    @property
    def end(self):
        self.depth -= 1
        return self.end if self.depth else self.leaf()

def by_subscript(depth, leaf):
    return Chain(depth, leaf)[depth]

def by_property(depth, leaf):
    return Chain(depth, leaf).end

def by_exit(depth, leaf):
    if depth > 200:
        leaf.__name__.upper()
    return by_exit(depth - 1, leaf) if depth else leaf()

def deepest():
    low, high = 0, 20_000
    while high - low > 20:
        nested, middle = [], (low + high) // 2
        for _ in range(middle):
            nested = [nested]
        try:
            json.dumps(nested)
            low = middle
        except RecursionError:
            high = middle
    return low

def body():
    for _ in range(50):
        DOWN(30, int)
    whole = deepest()
    assert 100 < whole < 19_000
    print([DOWN(depth, deepest) > 0.94 * whole for depth in (150, 400, 1000, 2500, 9000)])

threading.stack_size(1 << 20)
thread = threading.Thread(target=body)
thread.start()
thread.join()
"""


@pytest.mark.parametrize(
    ("down", "function"),
    [
        ("by_call", "by_call"),
        ("by_keyword", "by_keyword"),
        ("by_generator", "by_generator.<locals>.level"),
        ("by_subscript", "Chain.__getitem__"),
        ("by_property", "Chain.end"),
        ("by_exit", "by_exit"),
    ],
)
def test_c_code_below_a_recursion_has_the_stack(down, function):
    assert harness.regions_run(harness.compare(PROGRAM.replace("DOWN", down)), function=function)


@pytest.mark.parametrize("leaf", ["0", "len(str(n))"], ids=["frameless", "foreign"])
def test_a_stack_limit_that_is_set_later_is_survived(leaf):
    stats = harness.compare(f"""
        import resource, sys
        sys.setrecursionlimit(100_000)
        def down(n):
            return down(n - 1) + 1 if n else {leaf}
        print([down(20) for _ in range(10)])
        resource.setrlimit(resource.RLIMIT_STACK, (128 << 10, 128 << 10))
        print(down(50_000))
    """)
    assert stats["exits"]["depth"]


@pytest.mark.parametrize(("depth", "is_dropped"), [(60_000, True), (900, False)])
def test_a_recursion_that_outgrows_its_share_is_left_to_the_interpreter(depth, is_dropped):
    source = f"""if True:
        import sys, time, uoplift
        sys.setrecursionlimit(100_000)
        def down(n):
            return down(n - 1) + 1 if n else 0
        def has_run():
            return any(region["runs"] for region in uoplift.stats()["regions"] if region["function"] == "down")
        deadline = time.monotonic() + 100
        while not has_run() and time.monotonic() < deadline:
            for _ in range(20):
                down(900)
        print({{down({depth}) for _ in range(50)}})
    """
    result = harness.jit("-c", source)
    assert result.stdout == f"{{{depth}}}\n", result.stderr
    assert harness.regions_run(result.stats, function="down")
    assert ("native_stack" in result.stats["discarded"]) == is_dropped
