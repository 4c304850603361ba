"""The programs in tests/routines compare our copies of CPython's C routines with the originals."""

import pytest

import harness

FOLDER = harness.ROOT / "tests" / "routines"
PROGRAMS = sorted(path for path in FOLDER.glob("*.py") if path.name != "driver.py")


@pytest.mark.parametrize("options", [(), ("--stress-exits",)], ids=" ".join)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program_agrees_with_the_interpreter(program, options):
    expected = harness.python(program)
    assert expected.status == 0, expected.stderr
    actual = harness.jit("--eager", *options, program)
    harness.assert_same(actual, expected)
    assert harness.regions_run(actual.stats, file=program.name) or harness.regions_run(actual.stats, file="<string>")


@pytest.mark.parametrize(
    "loop",
    [
        "for key, value in table.items()",
        "for key, value in enumerate(rows)",
        "for key, (value, other) in enumerate(rows, 1)",
        "for key, value in zip(rows, rows)",
        "for index, (key, value) in enumerate(table.items())",
    ],
)
def test_a_loop_that_owns_its_iterator_steps_it_in_line(loop):
    source = f"""
        def hot(table, rows):
            total = 0
            {loop}:
                total += value is not key
            return total
        rows = [([], []), ([], [])]
        print(sum(map(hot, [dict(enumerate(rows))] * 300, [rows] * 300)))
    """
    assert "call.next_item" not in harness.operations(source, function="hot")


@pytest.mark.parametrize(
    ("start", "stop"),
    [
        ("tracemalloc.start()", "tracemalloc.stop()"),
        ("watcher = _testcapi.add_func_watcher(lambda *event: None)", "_testcapi.clear_func_watcher(watcher)"),
    ],
)
def test_code_is_compiled_again_once_a_tool_has_gone(start, stop):
    source = f"""
        import _testcapi, tracemalloc
        def during(n): return [i * 2 for i in range(n)][-1]
        def after(n): return [i * 2 for i in range(n)][-1]
        {start}
        print(during(1000))
        {stop}
        print(after(1000))
    """
    stats = harness.compare(source)
    assert harness.regions_run(stats, function="after") and not harness.regions_run(stats, function="during")


@pytest.mark.parametrize("call", ["sum({})", "max({})", "min(({}), key=abs)"])
def test_a_generator_that_a_builtin_consumes_stays_virtual(call):
    source = f"""
        def hot(numbers):
            return {call.format("2 * number for number in numbers")}
        print(sum(map(hot, [[1, 2, 3], [2, 3, 1, 7]] * 300)))
    """
    assert "call.new_generator" not in harness.operations(source, function="hot")


@pytest.mark.parametrize(
    "attempt", ["table[step]", "rows[step]", "owner.absent", "refuse(step)", "next(spent())", "getattr(owner, name)"]
)
def test_an_exception_that_nobody_looks_at_is_never_made(attempt):
    source = f"""
        class Owner: pass
        def refuse(why): raise ValueError(why)
        def spent():
            return
            yield
        def hot(table, rows, owner, name):
            caught = 0
            for step in range(300):
                try:
                    {attempt}
                except Exception:
                    caught += 1
            return caught
        print(hot({{}}, [], Owner(), "absent"))
    """
    made = {"call.new_exception", "call.take_exception", "call.add_traceback", "call.swap_handled"}
    assert not made & harness.operations(source, function="hot")
    looked_at = source.replace("caught += 1", "caught += len(repr(__import__('sys').exception()))")
    assert "call.new_exception" in harness.operations(looked_at, function="hot")


def test_a_loop_that_makes_calls_still_steps_its_iterator_in_line():
    source = """
        def hot(rows):
            for _ in range(300):
                for index, row in enumerate(rows):
                    repr(row)
                for left, right in zip(rows, rows):
                    repr(left)
        hot([[], [], []])
    """
    operations = harness.operations(source, function="hot")
    assert "call.call_foreign" in operations and "call.next_item" not in operations


def test_ints_on_both_sides_of_one_digit_share_a_path():
    source = """
        def hot(words):
            mixed = 0
            for word in words:
                mixed ^= word
            return mixed
        hot([1, 2, 1 << 31, 3, 1 << 31, 1 << 30, 1 << 30] * 300)
    """
    operations = harness.operations(source, function="hot")
    assert "unbox_wide" in operations and "unbox_int" not in operations


@pytest.mark.parametrize("call", ["ascii(row)", "called(row)"])
@pytest.mark.parametrize(
    "statement",
    [
        "for row in range(len(rows)): {}",
        "for index, row in enumerate(rows): {}",
        "for row, other in zip(rows, rows): {}",
        "for row, other in zip(rows, rows, strict=True): {}",
        "for row in chain(rows, rows): {}",
        "for row in rows: first, second = ((row, row), {})[0]",
        "for row in rows: first = rows[(slice(1, None), {})[0]]",
        "for row in rows: first = ({{'key': row}}, {})[0]['key']",
        "for row in rows: (owner.method, {})[0]()",
    ],
)
def test_what_is_only_on_the_stack_stays_virtual_across_a_call(statement, call):
    source = f"""
        from itertools import chain
        class Owner:
            def method(self): pass
        def called(row): return {" + ".join(["row"] * 100)}
        def hot(rows, owner):
            {statement.format(call)}
        for _ in range(50): hot([1, 2, 3], Owner())
    """
    made = {"range_iterator", "enumerate", "zip", "chain", "slice", "small_dict", "method"}
    made |= {"tuple"} if statement.startswith("for row in rows") else set()
    operations = harness.operations(source, function="hot", kind="function")
    assert operations & {"call.call_foreign", "run_frame"}
    assert not {f"call.new_{name}" for name in made} & operations


def test_an_object_in_a_local_is_made_before_a_call():
    source = """
        import sys
        def hot(rows):
            for row in rows:
                pair = row, row
                print(sys._getframe().f_locals["pair"])
        hot(range(50))
    """
    assert "call.new_tuple" in harness.operations(source, function="hot")


def test_the_locals_of_a_hidden_frame_stay_virtual_across_a_call():
    source = """
        import bisect
        def key(item): return ascii(item)
        def hot(items):
            for item in items:
                bisect.bisect(items, "~", key=key)
        hot([[]] * 3000)
    """
    operations = harness.operations(source, function="hot")
    assert "call.call_foreign" in operations and "box_int" not in operations
