"""What gets compiled, when, and what happens when that stops paying. Tests wait for events; none times anything."""

import os
import textwrap

import pytest

import harness

PRELUDE = """
import dis, os, sys, time, uoplift

def regions(name):
    return [region for region in uoplift.stats()["regions"] if region["function"] == name and region["runs"]]

def run_until(condition, work):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline, uoplift.stats()
        work()

def sites(function):
    listing = dis.Bytecode(function)
    adaptive = function.__code__._co_code_adaptive
    return sum(adaptive[instruction.offset] == dis.opmap["ENTER_EXECUTOR"] for instruction in listing)

def squares(n=50_000):
    total = 0
    for i in range(n):
        total += i * i
    return total

def our_thread():
    tasks = (f"/proc/self/task/{task}" for task in os.listdir("/proc/self/task"))
    (ours,) = (task for task in tasks if open(f"{task}/comm").read() == "uoplift\\n")
    return dict(line.rstrip().split(":\\t") for line in open(f"{ours}/status") if ":\\t" in line.rstrip())
"""


def run(source, *options):
    result = harness.jit(*options, "-c", PRELUDE + textwrap.dedent(source))
    assert (result.status, result.stderr) == (0, "")
    assert not result.stats["faults"]
    return result.stats


def test_a_running_module_level_loop_is_found_by_sampling():
    stats = run("""
        rounds, deadline = 0, time.monotonic() + 100
        while rounds % 100_000 or not regions("<module>") and time.monotonic() < deadline:
            rounds += 1
    """)
    assert harness.regions_run(stats, function="<module>")
    assert stats["samples"] > 0


def test_code_that_never_runs_is_never_touched():
    run("""
        def cold():
            for _ in range(3):
                pass
        run_until(lambda: regions("squares"), squares)
        assert sites(squares) and not sites(cold)
    """)


@pytest.mark.parametrize(("payback", "compiled"), [(0, True), (100_000, False)])
def test_code_is_compiled_only_once_that_would_have_paid(payback, compiled):
    source = """
        run_until(lambda: sites(squares), lambda: squares(100))
        run_until(lambda: uoplift.stats()["steps_recorded"], lambda: squares(1000))
        for _ in range(100):
            squares(1000)
            time.sleep(0.005)
        if PAYS:
            run_until(lambda: regions("squares"), squares)
    """
    stats = run(source.replace("PAYS", str(compiled)), f"--payback={payback}", "--loop-threshold=50")
    assert stats["steps_recorded"] > 0
    assert bool(harness.regions_run(stats, function="squares")) == compiled


def test_an_idle_process_is_left_alone_and_takes_its_own_signals():
    run("""
        import resource, signal
        run_until(lambda: regions("squares"), squares)
        assert int(our_thread()["SigBlk"], 16) >> signal.SIGINT - 1 & 1
        before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        time.sleep(1)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before < 100, "a tick in every period"
    """)


def test_the_thread_ends_with_the_jit():
    run("""
        assert len(os.listdir("/proc/self/task")) == 2
        run_until(lambda: regions("squares"), squares)
        uoplift.disable()
        assert len(os.listdir("/proc/self/task")) == 1 and not sites(squares)
    """)


@pytest.mark.parametrize("options", [(), ("--eager",)], ids=["default", "eager"])
def test_a_hot_exit_grows_the_region_until_it_is_no_longer_taken(options):
    source = """
        def mixed(odd):
            total = 0
            for i in range(50_000):
                total += i * 0.5 if odd and i & 1 else i
            return total

        def exits():
            counts = (count for region in regions("mixed") for count in region["exits"].items())
            return sum(count for reason, count in counts if reason != "eval_breaker")

        def runs_without_exits():
            before = exits()
            mixed(True)
            return exits() == before

        run_until(lambda: regions("mixed"), lambda: mixed(False))
        assert not runs_without_exits()
        run_until(runs_without_exits, lambda: None)
    """
    assert max(region["versions"] for region in harness.regions_run(run(source, *options), function="mixed")) > 1


def test_the_path_behind_a_hoisted_guard_is_in_the_very_next_version():
    source = """
        def hot(step):
            total = 0
            for i in range(300):
                if i % 3:
                    total += len(step)
            return total
        print([hot(step) for step in [[1, 2]] * 5 + [(1, 2, 3)] * 9])
    """
    regions = harness.regions_run(harness.compare(source, options=("--eager", "--disable=peel")), function="hot")
    (exits,) = [region["exits"] for region in regions if region["kind"] == "loop"]
    assert exits["hoisted_guard"] and not exits.get("guard_failed")


def test_a_callee_that_leaves_takes_no_native_caller_with_it():
    source = """
        def descend(n, last):
            print(end="")
            return descend(n - 1, last) + 1 if n else last + last
        print(sum(descend(20, 1 if i < 500 else 0.5) for i in range(2500)))
    """
    exits = harness.compare(source, options=("--eager", "--exit-threshold=1000000"))["exits"]
    assert max(exits.values()) >= 2000 and exits.get("callee_left", 0) < 1000, exits


def test_repeated_invalidation_backs_off():
    stats = harness.compare("""
        import sys
        def loop():
            return sum([i * i for i in range(100)])
        for _ in range(2000):
            sys._clear_internal_caches()
            total = loop()
        print(total)
    """)
    assert stats["discarded"]["invalidated_by_cpython"] > 1
    assert 1 < sum(region["versions"] for region in stats["regions"] if region["function"] == "loop") < 30


def test_a_function_with_nothing_to_gain_loses_its_site():
    stats = run("""
        def key(x):
            return x
        # No trace follows the calls that a deque makes.
        from collections import deque
        def work():
            deque(map(key, range(2000)), 0)
        run_until(lambda: sites(key), work)
        run_until(lambda: uoplift.stats()["left_interpreted"].get("nothing_to_gain"), work)
    """)
    assert not harness.regions_run(stats, function="key")


def test_the_caller_of_a_c_function_is_credited_with_the_python_code_under_it():
    stats = run("""
        def total():
            return sum(i * i & 7 for i in range(1_000_000))
        calls = []
        run_until(lambda: regions("total"), lambda: calls.append(total()))
        assert len(calls) < 3000, "it has come close to the threshold by itself"
    """)
    assert harness.regions_run(stats, function="total")


def test_a_region_that_stops_paying_is_dropped():
    stats = run("""
        def checked(x):
            if x < 0:
                raise ValueError
            return (x * 1.5 + 2.5) * (x - 0.5) / (x * x + 1.0) + x * 3.5 - x / 7.0

        def call(x):
            for _ in range(10_000):
                try:
                    next(map(checked, [x]))
                except ValueError:
                    pass

        run_until(lambda: regions("checked"), lambda: call(1.0))
        run_until(lambda: uoplift.stats()["discarded"].get("does_not_pay"), lambda: call(-1.0))
    """)
    assert stats["left_interpreted"]["does_not_pay"]


def test_a_region_that_is_measured_to_lose_is_dropped_and_one_that_wins_is_not():
    # The first function dawdles whenever it is compiled. Only the interpreter counts down the cache of its `**`.
    source = """
        class Dawdler:
            bytecode = None

            def __pow__(self, other):
                bytecode = loser.__code__._co_code_adaptive
                if bytecode == self.bytecode:
                    sum(range(5000))
                self.bytecode = bytecode

        def loser(dawdler, i):
            total = 0
            for k in range(20):
                total += k * 1.5 + i * 2.5
            return dawdler ** total if i % 10 == 0 else total

        def lose(dawdler=Dawdler()):
            collections.deque(map(functools.partial(loser, dawdler), range(20_000)), 0)

        def winner(n=200_000):
            total = 0.0
            for i in range(n):
                total = (total * 0.5 + i * 1.5 - i * 0.25 + i * i * 0.125) / (i + 1.0) + len(repr(None))
            return total

        import collections, functools
        run_until(lambda: regions("winner"), winner)
        samples = uoplift.stats()["samples"]
        run_until(lambda: uoplift.stats()["samples"] > samples + 100, winner)
        assert not uoplift.stats()["discarded"].get("measured_slower")
        run_until(lambda: uoplift.stats()["discarded"].get("measured_slower"), lose)
        assert uoplift.stats()["left_interpreted"]["measured_slower"] and not uoplift.stats()["faults"]
    """
    # Without a file of statistics, because saving that could take up the start of the interpreter's turn.
    assert harness.python("-m", "uoplift", "-c", PRELUDE + textwrap.dedent(source)) == harness.Result(0, "", "")


def test_a_relay_of_generators_is_left_to_the_interpreter():
    stats = run("""
        def relay(source):
            for item in source:
                yield item

        def drain():
            stream = iter(range(10_000))
            for _ in range(20):
                stream = relay(stream)
            return sum(stream)

        run_until(lambda: uoplift.stats()["left_interpreted"].get("nothing_to_gain", 0) >= 2, drain)
    """)
    assert not harness.regions_run(stats, function="relay")


def test_functions_that_do_not_stay_hot_are_soon_left_alone():
    stats = run("""
        for k in range(600):
            space = {}
            exec(f"def f(n):\\n s = 0\\n for i in range(n): s = (s + i * {k}) % 1009", space)
            space["f"](25_000)
        run_until(lambda: regions("squares"), squares)
    """)
    assert stats["regions_compiled"] < 600 / 4


def test_memory_is_small_for_each_step_and_is_all_given_back():
    run(
        """
        lines = [f" if x == {n}: y = pick(x, y, {n})" for n in range(200)]
        exec("def pick(x, y, n): return x + y + n\\ndef f(x, y):\\n" + "\\n".join(lines) + "\\n return y", globals())
        for _ in range(3):
            for x in range(0, 200, 20):
                f(x, 1)
        stats = uoplift.stats()
        assert stats["steps_recorded"] > 800 and any(region["runs"] for region in regions("f"))
        code = sum(region["code_bytes"] for region in stats["regions"])
        assert code + 96 * 800 < stats["memory_bytes"] < code + 400 * stats["steps_recorded"], stats["memory_bytes"]
        uoplift.disable()
        assert uoplift.stats()["memory_bytes"] == 0
        """,
        "--eager",
        "--patience=100000",
    )


def test_memory_is_capped_and_hot_code_comes_back():
    source = """
        for n in range(150):
            exec(f"def f():\\n for i in range(50): x = i * {n}\\nf()", {})
            # The recorder may be in the middle of this loop, with a few steps that are not yet paid for.
            assert uoplift.stats()["memory_bytes"] <= (300 + 20) << 10
        before = sum(region["runs"] for region in regions("squares"))
        squares()
        assert sum(region["runs"] for region in regions("squares")) > before
    """
    keep = "keep = []\nexec = lambda text, names, run=exec: (run(text, names), keep.append(names))\n"
    stats = run(keep + textwrap.dedent(source), "--eager", "--max-memory=300K")
    assert stats["discarded"]["evicted"] > 50


def test_past_the_trace_limit_the_rest_stays_interpreted():
    body = "".join(f"    total += i * {n}\n" for n in range(100))
    source = f"total = 0\nfor i in range(200):\n{body}print(total)"
    stats = harness.compare(source, options=("--eager", "--max-trace-length=50"))
    assert stats["abandoned"]["trace_too_long"]
    assert all(region["size"] <= 51 for region in harness.regions_run(stats, file="program.py"))
    assert harness.regions_run(stats, file="program.py")


@pytest.mark.parametrize(("limit", "is_called"), [((), False), (("--max-inline-depth=1",), True)])
def test_past_the_inlining_limit_a_callee_is_called(limit, is_called):
    source = """
        def inner(x): return x + 1
        def middle(x): return inner(x) - 1
        def outer(x): return middle(x) * 2
        def loop():
            total = 0
            for i in range(1000):
                total += outer(i)
            return total
        print(loop())
    """
    stats = harness.compare(source, options=("--eager", *limit))
    assert harness.regions_run(stats, function="loop")
    assert (sum(region["runs"] for region in harness.regions_run(stats, function="inner")) > 900) == is_called


@pytest.mark.parametrize("most", [0, 3])
def test_max_regions(most):
    assert run("squares(); dis.Bytecode(squares).dis()", "--eager", f"--max-regions={most}")["regions_compiled"] == most


def test_a_forked_child_keeps_compiling():
    run("""
        def in_child():
            return sum([i % 7 for i in range(50_000)])

        run_until(lambda: regions("squares"), squares)
        if os.fork() == 0:
            run_until(lambda: regions("in_child"), in_child)
            os._exit(0)
        assert os.wait()[1] == 0
        run_until(lambda: regions("in_child"), in_child)
    """)


TOOLS = {
    "settrace": ("sys.settrace(lambda *_: None)", "sys.settrace(None)"),
    "setprofile": ("sys.setprofile(lambda *_: None)", "sys.setprofile(None)"),
    "local events": (
        "sys.monitoring.use_tool_id(3, 'test'); sys.monitoring.set_local_events(3, squares.__code__, LINE)",
        "sys.monitoring.set_local_events(3, squares.__code__, 0)",
    ),
}


@pytest.mark.parametrize("options", [(), ("--eager",)], ids=["default", "eager"])
@pytest.mark.parametrize("tool", TOOLS)
def test_stands_down_under_a_tool_and_resumes(tool, options):
    source = """
        LINE = sys.monitoring.events.LINE
        runs = lambda: sum(region["runs"] for region in regions("squares"))
        run_until(runs, squares)
        {}
        before = runs()
        run_until(lambda: uoplift.stats()["left_interpreted"].get("monitored"), squares)
        assert runs() == before
        {}
        run_until(lambda: runs() > before, squares)
    """
    run(source.format(*TOOLS[tool]), *options)


def test_more_loops_than_a_code_object_has_slots_for_and_a_long_jump():
    loops = "".join(f"    for i in range(5): total += {n}\n" for n in range(300))
    long_loop = "    for i in range(50):\n" + "        total += i\n" * 100
    source = f"def f():\n    total = 0\n{long_loop}{loops}    return total\n"
    source += "assert {f() for _ in range(5)} == {346_750} and sites(f) == 256"
    # A region that the compiler abandons for want of memory gives up its site.
    stats = run(source, "--eager", "--max-memory=1G")
    assert any(region["kind"] == "loop" and region["size"] > 300 for region in harness.regions_run(stats, function="f"))


def test_sites_do_not_show_in_disassembly_or_serialized_code():
    source = """
        import marshal
        twin = compile("for i in range(9): pass", "twin", "exec")
        exec(twin)
        squares()
        assert sites(squares) == 2
        assert marshal.loads(marshal.dumps(twin)) == twin
        assert "JUMP_BACKWARD" in dis.Bytecode(squares, adaptive=True).dis()
    """
    run(source, "--eager")


def test_the_log_and_the_trace_directory(tmp_path):
    options = ("--eager", "--log=events,traces,ir", f"--trace-dir={tmp_path}")
    result = harness.jit(*options, "-c", "def hot():\n for i in range(99): pass\nhot()")
    assert result.status == 0
    for heading in ("trace of region", "IR of region", "compiled region"):
        assert any(heading in line and "loop hot" in line for line in result.stderr.splitlines())
    assert len(os.listdir(tmp_path)) == result.stats["regions_compiled"]
    assert any('code "hot"' in path.read_text() for path in tmp_path.iterdir())


@pytest.mark.parametrize("generator", ["single_pass", "cranelift"])
def test_native_instructions_are_counted_as_monitoring_counts_them(generator):
    source = """
        def odd(x):
            return x & 1

        def work(n):
            return sum([i * i if odd(i) else -i for i in range(n)])
        work(100)
    """
    count = """
        events, seen = sys.monitoring.events, []
        sys.monitoring.use_tool_id(3, "count")
        sys.monitoring.register_callback(3, events.INSTRUCTION, lambda *_: seen.append(1))
        sys.monitoring.set_events(3, events.INSTRUCTION)
        work(10_000)
        sys.monitoring.set_events(3, 0)
        assert 0.98 < native / len(seen) < 1.02, (native, len(seen))
    """
    native = """
        before = uoplift.stats()["native_instructions"]
        work(10_000)
        native = uoplift.stats()["native_instructions"] - before
    """
    run(source + native + count, "--eager", "--count-instructions", f"--generator={generator}")
    assert run(source, "--eager")["native_instructions"] == 0


def test_small_regions_share_pages_that_are_never_writable_and_executable():
    run(
        """
        def code_mappings():
            rows = [line.split() for line in open("/proc/self/maps")]
            assert not [row for row in rows if row[1].startswith("rwx")]
            spans = [[int(end, 16) for end in row[0].split("-")] for row in rows if row[1] == "r-xp" and len(row) == 5]
            return sum(end - start for start, end in spans)

        def make(count):
            for k in range(count):
                exec(f"def f(x): return x + {k}", space := {})
                kept.append(space["f"])
                assert [space["f"](x) for x in range(5)] == [x + k for x in range(5)]

        kept = []
        make(20), code_mappings(), code_mappings()
        before = code_mappings()
        make(200)
        assert code_mappings() - before < 200 * 2048 and sum(region["versions"] for region in regions("f")) >= 200
        assert [f(1) for f in kept[20:]] == list(range(1, 201))
        """,
        "--eager",
    )


def test_the_loop_around_a_long_loop_is_compiled_once_and_whole():
    stats = run("""
        def nest(rows):
            total = 0
            for i in range(rows):
                for j in range(300):
                    total += i ^ j
            return total
        def outer():
            return [region for region in regions("nest") if region["line"] == nest.__code__.co_firstlineno + 2]
        run_until(outer, lambda: nest(2000))
        [region] = outer()
        # Without its way back to its head, it would leave after each row.
        assert region["runs"] < 100, region
    """)
    assert harness.regions_run(stats, function="nest")
