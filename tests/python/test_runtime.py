"""What compiled code calls: freeing, boxing, calls that it does not see through, and exits."""

import pytest

import harness

DEBUG_ALLOCATOR = {"PYTHONMALLOC": "debug"}


def check(source, function="hot", **how):
    stats = harness.compare(source, env=DEBUG_ALLOCATOR, **how)
    assert harness.regions_run(stats, function=function)
    return stats


FREEING = """
    import weakref
    class Loud:
        def __init__(self, name, held=None): self.name, self.held = name, held
        def __del__(self): print("freed", self.name)
    class Quiet:
        def __init__(self, name, held=None): self.name, self.held = name, held
    class Slots:
        __slots__ = ("z", "y")
        def __init__(self, a, b): self.y, self.z = a, b
    class Both(Slots):
        def __init__(self, a, b, c): self.x = c; super().__init__(a, b)
    class Pair(tuple): pass
    class Name(str): pass
    def with_dict(a, b, c):
        made = Quiet(a, b); vars(made)["other"] = c
        return made
    def closure(a, b, c):
        return lambda x=b, *, y=c: a
    def shared(make, a, b):
        return a, b, make("holder", a)
    def finished(a):
        def generator(): yield
        made = generator(); list(made)
        made.__name__ = Name("name"); made.__name__.held = a
        return made
    def chain(a):
        for _ in range(500): a = Quiet(0, a)
        return a
    def watched(a):
        made = Quiet(a); keep.append(weakref.ref(made, lambda _: print("callback")))
        return made
    def build(make):
        a, b, c = make("a"), make("b"), make("c")
        return SHAPE
    def hot(items):
        for i in range(len(items)):
            items[i] = None
            total[0] = i
    keep, total = [], [0]
    hot([build(Quiet) for _ in range(30)] + [build(Loud), build(Quiet), build(Loud)])
    print(total)
"""
PLAIN_SHAPES = [
    "a, b, c",
    "[a, (b, [c])]",
    "Quiet(a, Quiet(b, c))",
    "Slots(a, b)",
    "Both(a, b, c)",
    "Pair((a, b, c))",
    "with_dict(a, b, c)",
    "{'x': a, 'y': b}",
    "{a: b, 1: c}",
    "closure(a, b, c)",
    "slice(a, b, c)",
    "zip([a], (b,), enumerate([c]))",
    "shared(make, a, b)",
    "finished(a), b",
]


@pytest.mark.parametrize("shape", [*PLAIN_SHAPES, "chain(a), b", "b, watched(a), c"])
def test_finalizers_run_in_the_interpreters_order(shape):
    check(FREEING.replace("SHAPE", shape))


@pytest.mark.parametrize("shape", PLAIN_SHAPES)
def test_plain_objects_are_freed_without_leaving(shape):
    stats = check(FREEING.replace("SHAPE", shape).replace("build(Loud)", "None"))
    assert not stats["exits"].get("finalizer")


def test_reused_instances_are_as_good_as_new():
    check("""
        import gc
        class Wide:
            def __init__(self, n):
                self.a = n
                if n % 3: self.b = self.c = n
        class Narrow:
            __slots__ = ("a", "b")
            def __init__(self, n):
                if n % 3: self.b = n
        def hot(n):
            box = [None, None]
            for i in range(n):
                box[0], box[1] = Wide(i), Narrow(i)
            return box
        for n in range(100, 106):
            wide, narrow = hot(n)
            print(vars(wide), hasattr(narrow, "a"), hasattr(narrow, "b"), gc.is_tracked(wide), gc.collect() >= 0)
    """)


def test_boxes_at_the_edges_of_their_digits():
    check("""
        def hot(base):
            out = []
            for i in range(-8, 9):
                out.append(base + i); out.append(-base - i)
            return out
        for base in [0, 1024, 2**30, 2**60, 2**63 - 9] * 3:
            values = hot(base)
            print(values, [v is int(str(v)) for v in values], [hash(v) for v in values])
    """)


def test_calls_of_everything_from_one_site():
    check("""
        import functools, math
        def cells(x):
            def inner(y): return x + y
            return inner
        def generator(x): yield x
        def fails(x): raise ValueError(x)
        class Thing:
            def __init__(self, x): self.x = x
            def method(self, x): return x, self.x
            def __call__(self, x): return -x
            def __repr__(self): return "thing"
        callables = [
            abs, str, math.sqrt, math.gcd, "{}".format, int.bit_length, [1, 2].count, divmod, str.upper, dict,
            cells(3), lambda x: cells(x)(1), lambda x, y=2: x * y, lambda *x, **k: x, lambda: 0, lambda *, x=1: x,
            Thing, Thing(1), Thing(2).method, functools.partial(max, 4), lambda x: list(generator(x)), fails, None,
        ]
        def hot(x):
            out = []
            for f in callables:
                try: out.append(f(x))
                except Exception as error: out.append(error)
                try: out.append(f(x=x))
                except Exception as error: out.append(error)
            return out
        for x in range(2000, 2020):
            print(hot(x))
    """)


def test_recursion_deeper_than_the_native_stack_allows():
    stats = check("""
        import sys
        sys.setrecursionlimit(100_000)
        def hot(n):
            return hot(n - 1) + 1 if n else 0
        print([hot(20) for _ in range(10)], hot(50_000))
        try: hot(200_000)
        except RecursionError as error: print(error)
    """)
    assert stats["exits"]["depth"]


def test_an_exit_builds_objects_that_refer_to_each_other():
    check("""
        class Node: pass
        def hot(n):
            for i in range(n):
                node = Node()
                pair = (node, i + 0.5)
                node.pair = pair
                if i == n - 1:
                    print(node.pair is pair, pair[0] is node, pair[1])
                node.pair = None
        hot(100)
    """)


def test_boxing_without_memory_raises_memory_error():
    pytest.importorskip("_testcapi")
    result = harness.jit(
        "--eager",
        "-c",
        "import _testcapi\n"
        "def hot(out):\n"
        "    x = 0.5\n"
        "    for i in range(len(out)):\n"
        "        x += 1.0\n"
        "        out[i] = x\n"
        "        if i == 50: hook(0)\n"
        "hook = int\n"
        "for _ in range(5): hot([None] * 100)\n"
        "out, hook = [None] * 100_000, _testcapi.set_nomemory\n"
        "try: hot(out)\n"
        "except MemoryError:\n"
        "    _testcapi.remove_mem_hooks()\n"
        "    print('raised', out[51], out[-1])\n",
    )
    assert (result.status, result.stdout) == (0, "raised 52.5 None\n"), result.stderr
    assert harness.regions_run(result.stats, function="hot")


def test_no_page_is_writable_and_executable():
    check("""
        def hot():
            for _ in range(100): pass
        hot()
        print([line for line in open("/proc/self/maps") if line.split()[1].startswith("rwx")])
    """)


def run_without_the_right_to_make_code(run, source):
    result = run(
        "-c",
        "import ctypes\n"
        "PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1\n"
        "if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_long, (REFUSE_EXEC_GAIN, 0, 0, 0))): exit(77)\n"
        + source,
    )
    if result.status == 77:
        pytest.skip("the kernel is older than PR_SET_MDWE")
    assert (result.status, result.stdout) == (0, f"{sum(range(3_000_000))}\n"), result.stderr
    return result


HOT_SUM = "total = 0\nfor i in range(3_000_000): total += i\nprint(total)\n"


def test_a_process_that_may_not_make_code_runs_interpreted():
    wait = "import uoplift\nwhile not uoplift.stats()['steps_recorded']:\n    for i in range(100_000): pass\n"
    result = run_without_the_right_to_make_code(harness.jit, wait + HOT_SUM)
    assert result.stats["steps_recorded"] and not result.stats["regions_compiled"]


def test_a_process_that_starts_without_the_right_to_make_code_is_told_so():
    restart = f"import os, sys; os.execv(sys.executable, [sys.executable, '-m', 'uoplift', '-c', {HOT_SUM!r}])"
    assert "no executable memory" in run_without_the_right_to_make_code(harness.python, restart).stderr


@pytest.mark.parametrize(("relatives", "is_shared"), [(3, False), (20, True)])
def test_a_site_in_a_large_family_shares_one_form(relatives, is_shared):
    source = f"""
        class Base:
            def __init__(self): self.size = 1
        kinds = [type("Kind", (Base,), {{}}) for _ in range({relatives})]
        def hot(nodes):
            total = 0
            for node in nodes:
                total += node.size
            return total
        print(hot([kind() for kind in kinds[:3]] * 300))
    """
    assert ("call.peek_attribute" in harness.operations(source, function="hot")) == is_shared
