"""Full collections are put off while they find little, and only so far as the program takes no harm from it."""

import json
import sys
import textwrap

import pytest

import harness

PRELUDE = """
import gc, json, os, resource, sys, time, weakref
uoplift = sys.modules.get("uoplift")
kept = []

class Cycle:
    def __init__(self, load=None):
        self.itself, self.load = self, load

def collections(generation=2):
    return gc.get_stats()[generation]["collections"]

def let_sample():
    if uoplift and uoplift.is_enabled() and "UOPLIFT_EAGER" not in os.environ:
        wanted, deadline = uoplift.stats()["samples"] + 1, time.monotonic() + 100
        while uoplift.stats()["samples"] < wanted:
            assert time.monotonic() < deadline, "no sample was taken"

def age(batches, make=lambda: [[] for _ in range(4000)], keep=True):
    '''Makes objects until that many middle or full collections have run, and lets the JIT see each.'''
    for _ in range(batches):
        batch, before = [], collections(1) + collections(2)
        while collections(1) + collections(2) == before:
            batch.append(make())
        if keep:
            kept.append(batch)
        let_sample()

def peak():
    return next(int(line.split()[1]) >> 10 for line in open("/proc/self/status") if line.startswith("VmHWM"))

def report(*values):
    print(json.dumps(values), flush=True)

gc.collect()
start = collections()
"""

# CPython runs a full collection after eleven middle ones.
OVERDUE = "age(13)\n"


def both(source, *options, **how):
    """What the program reports in the interpreter and with the JIT, and how many collections the JIT put off."""
    program = PRELUDE + "".join(map(textwrap.dedent, source if isinstance(source, tuple) else [source]))
    plain, jit = harness.python("-c", program, **how), harness.jit(*options, "-c", program, **how)
    assert (plain.status, plain.stderr) == (jit.status, jit.stderr) == (0, "")
    assert not jit.stats["faults"]
    return json.loads(plain.stdout), json.loads(jit.stdout), jit.stats["collections_postponed"]


def test_a_growing_heap_is_examined_less_often():
    plain, jit, postponed = both("age(60); report(collections() - start)")
    assert plain[0] >= 5 and 1 <= jit[0] <= 3
    assert postponed >= jit[0]


@pytest.mark.parametrize(
    ("options", "env", "first"),
    [
        (["--pace-gc=off"], {}, ""),
        ([], {"UOPLIFT_PACE_GC": "0"}, ""),
        ([], {}, "uoplift and uoplift.enable(pace_gc=False)\n"),
        (["--eager"], {}, ""),
        ([], {}, "gc.set_threshold(1999)\n"),
        ([], {}, "gc.set_threshold(2000, 9)\n"),
        ([], {}, "gc.set_threshold(2000, 10, 9)\n"),
        ([], {}, "files = [open(os.devnull) for _ in range(256)]\n"),
        ([], {}, "held = bytes(1 << 30); resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))\n"),
    ],
    ids=["flag", "variable", "keyword", "eager", "young", "middle", "oldest", "descriptors", "address-space"],
)
def test_the_pace_is_cpythons(options, env, first):
    assert both((first, "age(26); report(collections() - start)"), *options, env=env) == ([2], [2], 0)


def test_the_gc_module_shows_nothing_but_the_missing_collection():
    plain, jit, postponed = both("""
        heard, seen = [], []
        gc.callbacks.append(lambda phase, info: phase == "stop" and heard.append(info["generation"]))
        for _ in range(13):
            age(1)
            since_full = heard[::-1][: (heard[::-1] + [2]).index(2)]
            young, _, middle = gc.get_count()
            seen.append([gc.get_threshold(), gc.isenabled(), len(gc.callbacks), middle - since_full.count(1)])
            assert 0 <= young < 2100
        report(seen, heard.count(2))
    """)
    assert plain[0] == jit[0]
    assert (plain[1], jit[1], postponed) == (1, 0, 1)


@pytest.mark.parametrize(
    "change",
    ["uoplift and uoplift.disable()", "uoplift and uoplift.enable(pace_gc=False)", "gc.set_threshold(1000)"],
)
def test_a_waiting_collection_runs_once_pacing_ends(change):
    source = OVERDUE, f"{change}; let_sample(); more = [[] for _ in range(5000)]; report(collections() - start)"
    assert both(source) == ([1], [1], 1)


@pytest.mark.parametrize("change", ["gc.disable()", "gc.set_threshold(0)"])
def test_a_collector_that_is_off_stays_off(change):
    source = f"""
        {change}
        before = gc.get_stats()
        for _ in range(20):
            kept.append([b"x" * (5 << 20), [[] for _ in range(5000)]])
            let_sample()
        report(gc.get_stats() == before)
    """
    assert both((OVERDUE, source)) == ([True], [True], 1)


def test_pacing_goes_on_after_the_thresholds_are_put_back():
    source = """
        saved = gc.get_threshold()
        gc.set_threshold(500, 5, 5)
        age(20)
        gc.set_threshold(*saved)
        gc.collect()
        start = collections()
        age(13)
        report(gc.get_threshold(), collections() - start)
    """
    assert both(source) == ([[2000, 10, 10], 1], [[2000, 10, 10], 0], 1)


def test_an_explicit_collection_finds_what_waits_and_restarts_the_schedule():
    source = """
        cycle = Cycle()
        witness = weakref.ref(cycle)
        age(13)
        del cycle
        gc.collect()
        is_freed, start = witness() is None, collections()
        if uoplift:
            uoplift.disable()
        age(13)
        report(is_freed, collections() - start)
    """
    assert both(source) == ([True, 1], [True, 1], 1)


def test_freezing_leaves_no_collection_due():
    source = """
        gc.freeze()
        start = collections()
        for _ in range(20):
            kept.append(b"x" * (5 << 20))
            let_sample()
        report(collections() - start, gc.get_freeze_count() > 250_000)
    """
    assert both((OVERDUE, source)) == ([0, True], [0, True], 1)


def test_garbage_in_the_middle_generation_ends_the_wait():
    ring = """
        from collections import deque
        recent = deque(maxlen=30)
        def ring():
            return [Cycle() for _ in range(100)]
    """
    source = "age(2, lambda: recent.append(ring())); report(collections() - start)"
    assert both((ring, OVERDUE, source)) == ([1], [1], 1)


def test_young_cycles_never_wait():
    """They hold a descriptor each, and there are just enough of those for CPython's own pace."""
    source = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (1000, 1000))
        before = collections(0)
        for _ in range(20_000):
            Cycle([open(os.devnull, "rb", buffering=0), [], []])
        report(collections(0) - before > 20)
    """
    assert both((OVERDUE, source)) == ([True], [True], 1)


def test_old_cycles_that_hold_descriptors_do_not_use_them_up():
    source = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))
        for _ in range(60):
            cycles = [Cycle(open(os.devnull)) for _ in range(20)]
            age(1, keep=False)
        report(collections() - start >= 4)
    """
    assert both((OVERDUE, source)) == ([True], [True], 1)


def test_few_huge_cycles_after_a_quiet_phase_do_not_pile_up():
    """Each dies old, so only a full collection frees it, and that finds just a dozen objects."""
    source = """
        for _ in range(100):
            cycle = Cycle(b"x" * 10_000_000)
            age(1, keep=False)
        report(peak())
    """
    plain, jit, postponed = both((OVERDUE, source))
    assert postponed and 100 < plain[0] < 300
    assert jit[0] < 1.5 * plain[0] + 30


def test_growth_ends_the_wait_without_any_new_container():
    source = """
        cycle = Cycle()
        witness = weakref.ref(cycle)
        age(3)
        del cycle
        age(10)
        waits = witness() is not None
        held = b"x" * (100 << 20)
        # The process is measured once in 20 ms of samples, which are at least 1 ms apart.
        for _ in range(25):
            let_sample()
        report(waits, witness() is None)
    """
    assert both(source) == ([False, True], [True, True], 1)


def test_a_child_does_not_run_its_parents_collection():
    source = """
        start = collections()
        if os.fork() == 0:
            for _ in range(20):
                kept.append(b"x" * (5 << 20))
                let_sample()
            age(1)
            report(collections() - start)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert both((OVERDUE, source)) == ([0], [0], 1)


def test_a_hold_lapses_when_samples_stop():
    source = """
        resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
        while len(os.listdir("/proc/self/task")) > 1:
            pass
        uoplift = None
        age(14)
        report(collections() > start)
    """
    assert both((OVERDUE, source)) == ([True], [True], 1)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="there is no concurrent.interpreters")
def test_another_interpreter_keeps_its_own_pace():
    source = """
        from concurrent import interpreters
        other = interpreters.create()
        other.exec('''if True:
            import gc
            gc.collect()
            start, kept = gc.get_stats()[2]["collections"], [[] for _ in range(300_000)]
            print([gc.get_stats()[2]["collections"] - start], flush=True)
        ''')
        other.close()
    """
    assert both((OVERDUE, source)) == ([1], [1], 1)
