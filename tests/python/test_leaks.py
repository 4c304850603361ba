"""The JIT gives back what it takes, and compiled code keeps to the allocator's rules."""

import pytest

import harness

# Prints the resident megabytes and Python's live blocks after each tenth of the work. The pages of files are left out,
# since a code generator's come in whenever it is first used.
CHURN = '''
    import gc, os, sys

    SOURCE = """
    class Point:
        def __init__(self, x):
            self.x = x
        def moved(self):
            return Point(self.x + 1)
    def walk(n):
        point = Point(0)
        for _ in range(n):
            point = point.moved()
        return point.x
    """
    count, rounds = map(int, sys.argv[1:])
    template = compile(SOURCE, "<churn>", "exec")

    def fresh(code):
        return code.replace(co_consts=tuple(fresh(c) if type(c) is type(code) else c for c in code.co_consts))

    for tenth in range(10):
        for _ in range(count // 10):
            namespace = {}
            exec(fresh(template), namespace)
            assert namespace["walk"](rounds) == rounds
        gc.collect()
        with open("/proc/self/statm") as file:
            resident, of_files = map(int, file.read().split()[1:3])
        print((resident - of_files) * os.sysconf("SC_PAGESIZE") / 2**20, sys.getallocatedblocks())
'''


def assert_flat(options, count, rounds):
    """Returns the statistics of a run that makes, heats and drops `count` functions and as many classes."""
    result = harness.jit(*options, "-c", CHURN, str(count), str(rounds))
    assert (result.status, result.stderr) == (0, "")
    megabytes, blocks = zip(*(map(float, line.split()) for line in result.stdout.splitlines()), strict=True)
    assert megabytes[-1] - megabytes[3] < 4, megabytes
    assert blocks[-1] - blocks[3] < 500, blocks
    return result.stats


def test_memory_stays_flat_when_every_function_is_compiled():
    assert assert_flat(["--eager"], 3000, 20)["regions_compiled"] >= 3000


def test_memory_stays_flat_over_100000_functions_and_classes():
    assert assert_flat([], 100_000, 200)["regions_compiled"] > 0


def test_the_hidden_code_of_a_call_goes_with_its_caller():
    stats = harness.compare("""
        import gc, sys

        def churn():
            for _ in range(100):
                exec("def total(n): return sum(x + 1 for x in range(n))", space := {})
                assert [space["total"](n) for n in range(5)] == [0, 1, 3, 6, 10]
            gc.collect()
            return sys.getallocatedblocks()

        blocks = [churn() for _ in range(4)]
        print(blocks[3] - blocks[1] < 200)
    """)
    assert harness.regions_run(stats, function="total") and stats["regions_compiled"] >= 400


def test_computed_names_are_let_go_of_when_the_jit_is_disabled():
    source = """
import sys, uoplift

def look(names):
    return sum(hasattr(look, name) for name in names)

names = [f"absent{n}" for n in range(300)]
before = list(map(sys.getrefcount, names))
look(names), look(names)
held = list(map(sys.getrefcount, names))
uoplift.disable()
sys._clear_internal_caches()
print(held != before, list(map(sys.getrefcount, names)) == before)
"""
    result = harness.jit("--eager", "-c", source)
    assert (result.stdout, result.stderr) == ("True True\n", "") and harness.regions_run(result.stats)


def test_compiled_code_keeps_nothing_alive():
    stats = harness.compare("""
        import gc, weakref

        def make():
            class Thing:
                def get(self):
                    return 1
            def callee(thing):
                return thing.get()
            return Thing, Thing(), callee

        def loop():
            total = 0
            for _ in range(500):
                total += callee(thing) + isinstance(thing, Thing)
            return total

        Thing, thing, callee = make()
        print(loop())
        references = [weakref.ref(each) for each in (Thing, thing, callee, Thing.get)]
        del Thing, thing, callee
        gc.collect()
        print([reference() for reference in references])
    """)
    assert harness.regions_run(stats, function="loop")


@pytest.mark.parametrize(
    "name", ["finalizer_timing", "generator_lifetime", "reference_leaks", "unboxed_identity", "virtual_objects_escape"]
)
def test_runs_clean_under_the_debug_allocator(name):
    program, debug = harness.ROOT / "tests" / "conformance" / f"{name}.py", {"PYTHONMALLOC": "debug"}
    result = harness.jit("--eager", program, env=debug)
    harness.assert_same(result, harness.python(program, env=debug))
    assert harness.regions_run(result.stats, file=program)


def test_switching_off_gives_back_what_arming_took():
    result = harness.python(
        "-c",
        "import sys, uoplift\n"
        "uoplift.enable(), uoplift.disable()\n"
        "functions = [eval(f'lambda: {n}') for n in range(2000)]\n"
        "before = sys.getallocatedblocks()\n"
        "uoplift.enable(eager=True)\n"
        "armed = sys.getallocatedblocks()\n"
        "uoplift.disable()\n"
        "print(armed - before, sys.getallocatedblocks() - before)\n",
    )
    taken, kept = map(int, result.stdout.split())
    assert taken > 2000 and kept < 200, result.stdout
