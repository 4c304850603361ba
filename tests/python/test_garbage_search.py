"""Where the JIT searches for the garbage of a full collection, the program sees what CPython's own would show it."""

import json
import platform
import sys
import textwrap

import pytest

import harness

TABLE = harness.ROOT / "layouts" / platform.machine() / "{}.{}.txt".format(*sys.version_info)
pytestmark = pytest.mark.skipif(
    f"[{platform.python_version()}]" not in TABLE.read_text() or (3, 14) <= sys.version_info < (3, 14, 5),
    reason="the JIT does not know this release's collector",
)

# The graphs hang from local variables and the collector is off, so the order of the objects depends on nothing else.
GRAPHS = """
import gc, os, random, sys, weakref
gc.disable()
events = []

class Plain:
    pass

class Slotted:
    __slots__ = "name", "edges"

class Finalized:
    def __del__(self, write=os.write, events=events):
        write(1, b"finalized %d\\n" % self.name)
        if self.name % 7 == 0:
            events.append(self)

class Name:
    pass

def names(objects):
    '''Those of the lists of edges and of the instances, in their order.'''
    return [
        it[1] if type(it) is list else -it.name
        for it in objects
        if type(it) in (Plain, Slotted, Finalized) or type(it) is list and it and it[0] is Name
    ]

class Row(tuple):
    pass

def suspended(edges):
    # The interpreter only borrows the reference that waits on the stack.
    print(edges, (yield))

def closure(edges):
    return lambda: edges

def node(kind, name, edges):
    if kind < 3:
        made = (Plain, Slotted, Finalized)[kind]()
        made.name, made.edges = name, edges
    elif kind == 3:
        next(made := suspended(edges))
    else:
        made = (closure(edges), (name, edges), {name: edges}, Row([edges]), {closure(edges)})[kind - 4]
    return made

def graph(seed, size):
    '''Gives some of its nodes, and weak references with callbacks to others.'''
    pick = random.Random(seed)
    lists = [[Name, name] for name in range(size)]
    nodes = [node(pick.randrange(9), name, edges) for name, edges in enumerate(lists)]
    leaves = [pick.choice([tuple([1, 2]), tuple([tuple([3])]), {4: tuple([5])}]) for _ in lists]
    for edges in lists:
        edges.extend(pick.choice(nodes + leaves[:size // 3]) for _ in range(pick.choice([0, 1, 1, 2, 3])))
    watched = [(name, it) for name, it in enumerate(nodes) if type(it) in (Plain, Finalized) and pick.random() < 0.3]
    hear = lambda name: lambda _, write=os.write: write(1, b"gone %d\\n" % name)
    references = [weakref.ref(it, hear(name)) for name, it in watched]
    for reference in references[::2]:
        pick.choice(lists).append(reference)
    return pick.sample(nodes, size // 20), references[1::2], leaves

def say(*values):
    print(*values, flush=True)

gc.collect()
gc.collect()
"""

LEGACY = """
import _testcapi
@_testcapi.with_tp_del
class Legacy:
    def __tp_del__(self):
        pass
def ring():
    it = Legacy()
    it.itself, it.load = it, graph(4, 100)[:2]
"""


def compare(source, least=3):
    stats = harness.compare(GRAPHS + textwrap.dedent(source), options=("--eager", "--include=nothing"))
    assert stats["collections_searched"] >= least


def test_the_same_objects_die_and_survive_in_the_same_order():
    source = """
        def main():
            for seed in range(40):
                roots, references, leaves = graph(seed, 5 + 15 * seed)
                for _ in range(3):
                    say(gc.collect(), names(gc.get_objects(2)))
                    say([gc.is_tracked(it) for it in leaves], [it() is None for it in references], len(events))
                    del roots[::2], events[::2]
                del roots, references, leaves, events[:]
                say(gc.collect(), gc.collect())
        main()
    """
    compare(source, least=200)


def compare_shutdown(source):
    witness = """
        class Witness:
            def __del__(self, write=os.write, stats=getattr(sys.modules.get("uoplift._native"), "stats_json", None)):
                stats and write(2, stats().encode())
        sys.witness = [Witness()]
        sys.witness.append(sys.witness)
        gc.enable()
    """
    program = GRAPHS + textwrap.dedent(source) + textwrap.dedent(witness)
    plain = harness.python("-c", program)
    jit = harness.python("-m", "uoplift", "--eager", "--include=nothing", "-c", program)
    assert (jit.status, jit.stdout) == (0, plain.stdout)
    assert json.loads(jit.stderr)["collections_searched"] > program.count("gc.collect()") + 1
    return plain.stdout


@pytest.mark.parametrize("seed", range(6))
def test_shutdown_finalizes_in_the_same_order(seed):
    assert "finalized" in compare_shutdown(f"""
        def main():
            Plain.kept, sys.kept, globals()["kept"] = (graph({seed} + 100 * n, 300)[:2] for n in range(3))
            gc.collect()
        main()
    """)


@pytest.mark.parametrize("seed", range(15))
def test_the_launchers_new_main_module_does_not_change_that_order(seed):
    program = GRAPHS + textwrap.dedent(f"""
        def main():
            Plain.kept, sys.kept, globals()["kept"] = (graph({seed} + 100 * n, 60)[:2] for n in range(3))
            gc.enable()
        main()
    """)
    plain = harness.python("-c", program)
    assert "finalized" in plain.stdout and harness.python("-m", "uoplift", "-c", program) == plain


def test_shutdown_calls_a_finalizer_that_another_has_added():
    output = compare_shutdown("""
        class First:
            def __del__(self, write=os.write, Plain=Plain):
                Plain.__del__ = lambda self: write(1, b"late\\n")
        class Last:
            def __del__(self, write=os.write):
                write(1, b"last\\n")
        def main():
            first, plain, last = First(), Plain(), Last()
            first.ring = [first, plain, last]
        main()
    """)
    assert output == "late\nlast\n"


# A module's objects are finalized after the first collection of the shutdown.
LATER = """
def later(finalizer):
    sys.modules["later"] = type(sys)("later")
    sys.modules["later"].it = type("Later", (), {"__del__": finalizer})()
def soon(finalizer):
    it = type("Soon", (), {"__del__": finalizer})()
    it.ring, it.row = [it, *([] for _ in range(500))], tuple([1, 2])
"""


@pytest.mark.parametrize(
    ("soon", "later"),
    [
        ("gc.set_debug(gc.DEBUG_SAVEALL)", "gc.set_debug(0), [type(it) for it in gc.garbage], gc.garbage.clear()"),
        ("None", 'gc.get_stats()[2]["collected"] - before'),
        ('setattr(sys.modules["later"].it, "row", self.row)', "gc.is_tracked(self.row)"),
    ],
    ids=["debugging", "statistics", "revived-tuple"],
)
def test_a_later_finalizer_sees_what_the_first_collection_has_done(soon, later):
    source = f"""
        before = gc.get_stats()[2]["collected"]
        later(lambda self, gc=gc, write=os.write, before=before, type=type: write(1, b"%a" % (({later}),)))
        soon(lambda self: {soon})
    """
    assert compare_shutdown(LATER + textwrap.dedent(source))


def test_a_late_exit_handler_gets_no_more_full_collections_than_usual():
    source = """
        import atexit, gc
        @atexit.register
        def late():
            start, more = gc.get_stats()[2]["collections"], [[] for _ in range(2_000_000)]
            print(gc.get_stats()[2]["collections"] - start)
        kept = [[] for _ in range(2_000_000)]
        gc.collect()
    """
    plain = harness.python("-c", textwrap.dedent(source))
    jit = harness.python("-c", textwrap.dedent(source) + "import uoplift; assert uoplift.enable()")
    assert int(jit.stdout) <= int(plain.stdout) + 1 < 6


def test_shutdown_keeps_what_a_legacy_finalizer_leads_to():
    pytest.importorskip("_testcapi")
    compare_shutdown(LEGACY + "graph(5, 100), ring(), graph(6, 100)")


@pytest.mark.parametrize(
    "look",
    [
        "sum(it is marker for it in gc.get_objects())",
        "sum(it is marker for it in gc.get_objects(generation=2))",
        "[it is marker for it in gc.get_referrers(marker[0])]",
        "(gc.freeze(), sum(it is marker for it in gc.get_objects()), gc.unfreeze())",
        "(gc.get_freeze_count() < 1000, gc.unfreeze(), sum(it is marker for it in gc.get_objects()))",
        "gc.collect()",
    ],
)
@pytest.mark.parametrize("place", ["finalizer", "callback"])
def test_code_that_runs_during_a_collection_sees_the_old_objects(look, place):
    compare(f"""
        marker = [Plain()]
        class Looker:
            def __del__(self):
                say({look})
        gc.collect()
        if {place == "callback"}:
            gc.callbacks.append(lambda phase, info: say(phase, info["collected"], {look}))
        else:
            ring = [Looker()]
            ring.append(ring)
            del ring
        say(gc.collect())
        gc.callbacks.clear()
        say(gc.collect(), sum(it is marker for it in gc.get_objects()))
    """)


@pytest.mark.skipif(sys.version_info < (3, 13, 3), reason="the function leaves out the permanent generation")
def test_c_code_can_visit_the_old_objects_during_a_collection():
    compare("""
        import ctypes
        marker, seen = [], []
        visit = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda it, _: seen.append(it) or 1)
        class Looker:
            def __del__(self):
                ctypes.pythonapi.PyUnstable_GC_VisitObjects(visit, None)
                say(seen.count(id(marker)))
        gc.collect()
        (ring := [Looker()]).append(ring)
        del ring
        gc.collect()
    """)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="CPython does not count them")
def test_the_objects_examined_are_all_counted():
    compare("""
        def examined():
            return gc.get_stats()[2]["candidates"]
        kept = [[] for _ in range(100_000)]
        gc.collect()
        before = examined()
        gc.collect()
        say(abs(examined() - before - len(gc.get_objects())) < 100)
        gc.callbacks.append(lambda phase, info: say(phase, info["candidates"] > 100_000))
        gc.collect()
        gc.callbacks.clear()
    """)


def test_an_instance_dict_keeps_its_place():
    compare("""
        def main():
            first, second = Plain(), Plain()
            first.edges = []
            kept = [first, vars(first), second, []]
            gc.collect()
            say([kept.index(it) for it in gc.get_objects(2) if any(it is other for other in kept)])
        main()
    """)


def test_frozen_objects_stay_frozen():
    compare("""
        def main():
            frozen = graph(7, 100)
            gc.freeze()
            count, kept = gc.get_freeze_count(), graph(8, 100)
            del frozen
            say(gc.collect(), gc.collect(), count - gc.get_freeze_count() < 50, names(gc.get_objects()))
            gc.unfreeze()
            say(gc.collect())
        main()
    """)


def test_an_audit_hook_may_collect_before_the_objects_are_listed():
    compare("""
        marker = []
        gc.collect()
        sys.addaudithook(lambda event, _: event == "gc.get_objects" and gc.collect())
        say(sum(it is marker for it in gc.get_objects()))
    """)


def test_younger_generations_are_collected_alone():
    compare("""
        def main():
            old = graph(1, 200)
            gc.collect()
            del old
            graph(2, 200)
            say(gc.collect(0), gc.collect(1), gc.collect(), gc.get_count())
        main()
    """)


def test_debugging_saves_the_same_garbage():
    compare("""
        def main():
            kept = graph(3, 200)
            gc.collect()
            del kept
            gc.set_debug(gc.DEBUG_SAVEALL)
            say(gc.collect(), names(gc.garbage))
            gc.set_debug(0)
        main()
    """)


def test_what_a_legacy_finalizer_leads_to_is_kept():
    pytest.importorskip("_testcapi")
    compare(LEGACY + "ring(); say(gc.collect(), len(gc.garbage)); gc.garbage.clear()")


def test_without_memory_the_search_is_left_to_cpython():
    compare("""
        import resource
        def main():
            rings = [[] for _ in range(3_000_000)]
            for ring in rings:
                ring.append(ring)
            searches = lambda: sys.modules["uoplift"].stats()["collections_searched"] if "uoplift" in sys.modules else 0
            searches(), gc.collect()
            del rings[::2], ring
            before, usual = searches(), resource.getrlimit(resource.RLIMIT_AS)
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + (4 << 20), usual[1]))
            found = gc.collect()
            resource.setrlimit(resource.RLIMIT_AS, usual)
            say(found, searches() - before, gc.collect(), len(rings))
        main()
    """)


GROWING = """
import gc, weakref
class Node:
    pass
def grow():
    kept, witness, start = [], None, gc.get_stats()[2]["collections"]
    while gc.get_stats()[2]["collections"] < start + 3:
        kept.append([[] for _ in range(100)])
        if len(kept) == 1:
            old = Node()
            old.itself, witness = old, weakref.ref(old)
        elif len(kept) == 1000:
            del old
    return witness() is None, sum(it is kept[0] for it in gc.get_objects())
print(grow())
"""


def test_automatic_collections_are_searched_by_default():
    assert harness.compare(GROWING, options=())["collections_searched"] >= 1


@pytest.mark.parametrize(
    ("options", "source"),
    [(("--pace-gc=off",), GROWING + "gc.collect()"), ((), "import gc; gc.collect(); gc.collect()")],
)
def test_nothing_is_searched_without_pacing_or_in_a_small_heap(options, source):
    assert harness.compare(source, options=options)["collections_searched"] == 0


@pytest.mark.skipif(sys.version_info < (3, 14), reason="there is no concurrent.interpreters")
def test_another_interpreter_searches_for_itself():
    compare("""
        from concurrent import interpreters
        other = interpreters.create()
        other.exec("import gc; gc.collect(); ring = []; ring.append(ring); del ring; print(gc.collect(), flush=True)")
        other.close()
        gc.collect()
    """)
