"""Each kind of advice is given for a program that deserves it, and not once the program has followed it."""

import re
import textwrap
from dataclasses import dataclass

import pytest

import harness
from command import explanation, script

# It goes by CPU time, so that it gets its samples on any machine.
RUN = """
import sys, time, uoplift
def run(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        hot()
"""

# Time before a function's first compiled sample counts as warming up, and code that was dropped is compiled again at
# ever longer intervals. So this goes on until the JIT has changed nothing for half of the run, or for a few seconds.
SETTLE = """
def settle(seconds):
    start, seen = time.thread_time(), None
    end = start + seconds
    while time.thread_time() < end:
        run(0.03)
        stats, now = uoplift.stats(), time.thread_time()
        versions = [it["versions"] for it in stats["regions"] if it["module"] == "__main__" and it["runs"]]
        has_changed = (versions, stats["discarded"]) != seen and now < start + 2
        if has_changed or "--until-compiled" in sys.argv and not versions:
            seen, end = (versions, stats["discarded"]), max(end, now + max(0.1, now - start))
        assert now < 100, stats
"""
DRIVER = RUN + SETTLE + "settle(0.2)\n"


@dataclass
class Case:
    source: str
    reason: str
    # What following the advice replaces, and with what.
    change: tuple[str, str]
    options: tuple[str, ...] = ()
    driver: str = DRIVER


def branches(count, start=0):
    return "".join(f"        total += (i ^ {n}) % {n + 2}\n" for n in range(start, start + count))


def loop(name, body):
    return f"def {name}():\n    total = 0\n    for i in range(5000):\n{body}"


CASES = {
    "number_type": Case(
        """
        def hot():
            for value in [0, 0.5] * 500:
                total = value
                for i in range(300):
                    total = total + i
        """,
        "`total` is sometimes int and sometimes float",
        ("[0, 0.5]", "[0.0, 0.5]"),
    ),
    "one_type": Case(
        """
        rows = [(1, 2), [3, 4]] * 5000
        def hot():
            for row in rows:
                row[0] * row[1] % 7 + row[1] // row[0]
        """,
        "`row` is sometimes list and sometimes tuple",
        ("[3, 4]", "(3, 4)"),
    ),
    "one_class": Case(
        """
        classes = [type(f"Kind{i}", (), {"price": 1}) for i in range(9)]
        items = [classes[i % 9]() for i in range(9000)]
        def hot():
            for item in items:
                item.price
        """,
        "`item` varies too much",
        ("i % 9", "0"),
    ),
    "small_ints": Case(
        """
        def hot():
            total = 1
            for i in range(2000):
                total = total * 31 + i
        """,
        "grows beyond 64 bits",
        ("total * 31 + i", "(total * 31 + i) & 0xFFFFFFFF"),
    ),
    "set_or_dict": Case(
        """
        blocked = list(range(300))
        def hot():
            for i in range(2000):
                i in blocked
        """,
        "`in` searches `blocked`, a list, item by item",
        ("= list(", "= set("),
    ),
    "less_c": Case(
        """
        import zlib
        data = bytes(20_000)
        def hot():
            for i in range(50_000):
                if i % 100 == 0:
                    zlib.compress(data)
        """,
        "the time is in C, in `zlib.compress`",
        ("i % 100 == 0", "i < 0"),
    ),
    "stop_watching": Case(
        """
        import coverage
        watcher = coverage.Coverage(data_file=None); watcher.start()
        def hot():
            for i in range(20_000):
                i * i % 7
        """,
        "a debugger, profiler or coverage tool is watching",
        ("watcher.start()", "pass"),
        # As under `pytest --cov`, the tool has stopped by the end.
        driver=DRIVER + "watcher.stop()",
    ),
    "include": Case(
        """
        import uoplift
        @uoplift.interpreted
        def hot():
            for i in range(20_000):
                i * i % 7
        """,
        "`hot` is kept interpreted on purpose",
        ("@uoplift.interpreted", ""),
    ),
    "longer_run": Case(
        """
        def hot():
            for i in range(1_000_000):
                i * i % 7 + i * i % 5 + i * i % 3
        """,
        "`hot` did not repeat enough to be compiled",
        ("1_000_000", "30_000_000"),
        ("-X", "loop_threshold=18000000"),
        driver="hot()",
    ),
    "avoid_raising": Case(
        """
        def first(table):
            yield table["missing"]
        def hot():
            for i in range(2000):
                try:
                    next(first({}))
                except KeyError:
                    pass
        """,
        "exception",
        ('table["missing"]', 'table.get("missing")'),
        # Only a fifth of the time is in the generator's interpreted lines, which get the advice.
        driver=RUN + SETTLE + "settle(0.4)",
    ),
    "use_a_loop": Case(
        """
        import sys
        sys.setrecursionlimit(10**6)
        def depth(n):
            return 0 if n == 0 else depth(n - 1) + 1
        def looping(n):
            stack = []
            while n: stack.append(n := n - 1)
            return len(stack)
        def hot():
            depth(100_000)
        """,
        "recurs",
        ("depth(100_000)", "looping(100_000)"),
    ),
    "split": Case(
        loop("whole", branches(8))
        + "".join(loop(f"part{n}", branches(2, 2 * n)) for n in range(4))
        + "def hot():\n    whole()\n",
        "`whole` has more paths than one region holds",
        ("    whole()", "    part0(), part1(), part2(), part3()"),
        ("-X", "max_trace_length=30", "-X", "max_inline_size=0"),
    ),
}


def advice(explained):
    return [each for line in explained["lines"] for each in line["advice"]]


@pytest.mark.parametrize("kind", CASES)
def test_following_the_advice_removes_its_cause(tmp_path, kind):
    case = CASES[kind]
    source = textwrap.dedent(case.source) + case.driver
    before = advice(explanation(*case.options, script(tmp_path, source)))
    assert any(each["kind"] == kind and case.reason in each["reason"] for each in before), before
    assert sum(each["kind"] == kind and each["remedy"] is not None for each in before) == 1
    if kind in ("stop_watching", "include"):
        assert [each["kind"] for each in before] == [kind]

    assert case.change[0] in source
    after = explanation(*case.options, script(tmp_path, source.replace(*case.change)), "--until-compiled")
    assert not any(case.reason in each["reason"] for each in advice(after)), advice(after)
    assert after["compiled"] > 0


def test_every_kind_has_a_case_and_is_in_the_manual():
    table = (harness.ROOT / "src/reasons.rs").read_text().partition("\nremedies! {")[2].partition("\n}")[0]
    assert set(re.findall(r'(?m)^    \w+ "(\w+)"', table)) == set(CASES)
    manual = (harness.ROOT / "docs/cli.md").read_text()
    assert [kind for kind in CASES if f"| `{kind}` |" not in manual] == []


def test_a_call_of_c_is_named_for_what_it_is_and_a_library_gets_no_advice(tmp_path):
    """The messages are so long that all else on their lines takes too little time to get advice by chance."""
    source = """
        import difflib, socket
        (ours, theirs), data = socket.socketpair(), bytes(60_000)
        def hot():
            for _ in range(300):
                theirs.send(bytes(data))
                ours.recv(60_000)
            difflib.SequenceMatcher(None, "abcdefg" * 25, "gfedcba" * 25).ratio()
    """
    explained = explanation(script(tmp_path, textwrap.dedent(source) + RUN + "run(0.4)"))
    by_line = {line["line"]: line for line in explained["lines"]}
    reasons = {each["reason"] for each in advice(explained)}
    assert reasons and reasons <= {
        "line 6: the time is in C, in `theirs.send`",
        "line 7: the time is in C, in `ours.recv`",
    }
    assert by_line[8]["libraries"][0]["name"] == "difflib"


def test_the_jits_own_work_is_not_taken_for_the_programs_c_code(tmp_path):
    """In eager mode this spends most of its time in the compiler, which runs below the loop."""
    source = """
        def hot():
            exec("for i in range(3): i * i % 7", {})
    """
    explained = explanation("-X", "eager", script(tmp_path, textwrap.dedent(source) + RUN + "run(0.2)"))
    assert explained["regions"] and explained["interpreted"] > 0.5


def test_a_longer_run_is_not_suggested_for_time_that_came_after_compiling(tmp_path):
    """The function is compiled at once, but runs compiled for long enough to be sampled only at the end."""
    source = """
        def count(compiled, seconds):
            for i in range(compiled):
                i * i % 7
            end = time.thread_time() + seconds
            while seconds and time.thread_time() < end:
                for i in range(20_000): i * i % 7 + i * i % 5 + i * i % 3
        def hot():
            count(100_000, 0)
    """
    driver = "for _ in range(9): count(3, 0)\ncount(3, 0.15)\nrun(0.1)"
    options = "-X", "eager", "-X", "loop_threshold=1000000000", "-X", "exit_threshold=1000000000"
    explained = explanation(*options, script(tmp_path, textwrap.dedent(source) + RUN + driver))
    assert explained["compiled"] > 0 and explained["interpreted"] > 0
    assert [each for each in advice(explained) if each["kind"] == "longer_run"] == []


def test_an_instruction_without_a_line_is_put_at_the_start_of_its_function(tmp_path):
    """The instructions that pass an exception out of a generator have none."""
    source = textwrap.dedent(CASES["avoid_raising"].source) + CASES["avoid_raising"].driver
    reasons = [each["reason"] for each in advice(explanation(script(tmp_path, source)))]
    assert any("an exception is raised here" in reason for reason in reasons), reasons
    assert not any(reason.startswith("line 0:") for reason in reasons), reasons
