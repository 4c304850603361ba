"""Loops over NumPy arrays. tests/uops/ndarrays.py has the single operations."""

import json
import shutil
import struct
import textwrap

import pytest

import harness
import test_cli
from tools import numpy_layout
from tools.difftest.fuzz import fuzz
from tools.difftest.modes import select
from tools.difftest.runner import Runner

HEAT = """
import numpy as np
def hot(grid, new, counts):
    for i in range(1, len(grid) - 1):
        for j in range(1, grid.shape[1] - 1):
            new[i, j] = 0.25 * (grid[i - 1, j] + grid[i + 1][j]) + np.sqrt(grid[i, -j])
            counts[j & 3] += 1
    return new[2, 2], counts[1]
grid = np.arange(400, dtype="DTYPE").reshape(20, 20)
print(hot(grid, grid[::-1], np.zeros(4, np.int32)))
"""


@pytest.fixture(autouse=True)
def imported_first(tmp_path, monkeypatch):
    """Eager mode would take seconds to compile NumPy's import."""
    (tmp_path / "sitecustomize.py").write_text("import numpy")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def compare(source):
    stats = harness.compare("import numpy as np\n" + textwrap.dedent(source))
    assert harness.regions_run(stats, function="hot")
    assert "_NUMPY_BINARY_OP_SUBSCR" in stats["uops"]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_stencil_makes_no_objects_and_no_calls(dtype):
    source = HEAT.replace("DTYPE", dtype).replace("new[2, 2], counts[1]", "None")
    assert [name for name in harness.operations(source, function="hot") if name.startswith(("box", "call"))] == []


def test_a_row_and_a_running_minimum_make_no_objects_in_a_loop():
    source = """
        import numpy as np
        def hot(points):
            best = points[0, 0] * 9
            for i in range(len(points)):
                row = points[i]
                for axis in range(3):
                    best = min(best, abs(row[axis] - 40.5))
            return best
        for _ in range(8):
            print(hot(np.arange(90.0).reshape(30, 3) + 1))
    """
    stats = harness.compare(source)
    assert harness.regions_run(stats, function="hot")
    assert {"rotate_loop", "split_by_alias", "hoist_guard"} <= stats["rules"].keys()


@pytest.mark.parametrize("convert", ["", ".tolist()"])
def test_squares_are_those_of_pow(convert):
    stats = harness.compare(f"""
        import numpy as np
        def hot(values):
            return [x**2 for x in values]
        random = np.random.default_rng(1)
        values = random.normal(size=100_000) * 2.0 ** random.integers(-130, 130, 100_000)
        squares = np.array(hot(values{convert}))
        print(squares.view("u8").sum(), (squares != values * values).sum())
    """)
    assert harness.regions_run(stats, function="hot")


def test_views_see_each_others_stores():
    compare("""
        def hot(data, words, shifted, octets):
            total = 0
            for i in range(60):
                before = data[8 * i + 8]
                shifted[i] = words[i] * 3 + 1
                octets[8 * i + 1] ^= 1
                total += before + data[8 * i + 8] + int(words[i] & 0xFFFF)
                data[8 * i + 8] = i
            return total
        data = bytearray(512)
        words = np.frombuffer(data, np.int64)
        print(hot(data, words, words[1:], words.view(np.uint8)), data)
    """)


@pytest.mark.parametrize(
    "change",
    [
        "a.resize((400, 400), refcheck=False)",
        "a.resize((2, 2), refcheck=False)",
        "a.shape = (4, 16)",
        "a.shape = (64,)",
        "a.dtype = np.int32",
        "a.flags.writeable = False",
    ],
)
def test_an_array_changes_in_the_middle_of_a_loop(change):
    compare(f"""
        def change(a):
            {change}
        def hot(a):
            for i in range(60):
                if i == 40:
                    change(a)
                a[3, i & 7] += i
                print(a[3][i & 7], a.shape)
        try:
            hot(np.ones((8, 8)))
        except (IndexError, ValueError) as error:
            print(error, error.__traceback__.tb_next.tb_lineno)
    """)


@pytest.mark.parametrize(
    "escape", ["kept.append(plane)", "kept.append((row[0], plane))", "if i & 1: kept.append(plane)"]
)
def test_a_row_of_a_row_outlives_the_view_that_they_came_from(escape):
    compare(f"""
        def hot(base, other):
            kept, seen = [], []
            for i in range(60):
                view = base[::2]
                plane = view[1]
                row = plane[1]
                {escape}
                view = None
                # NumPy gives this the memory that held the view's shape.
                kept.append(other[0])
                seen.append((len(row), row[1]))
            return seen
        print(hot(np.arange(60).reshape(4, 3, 5), np.zeros((2, 7, 8, 9), "u1")))
    """)


@pytest.mark.parametrize(
    "steps", ["row = view[1]; watch = ref(view)", "row = view[0]; watch = ref(view); row = view[1]"]
)
def test_a_row_does_not_keep_a_weakly_referenced_view_alive(steps):
    compare(f"""
        from weakref import ref
        def hot(base):
            deaths = 0
            for i in range(60):
                view = base[::2]
                {steps}
                view = None
                deaths += (watch() is None) + row[0]
            return deaths
        print(hot(np.zeros((4, 4))))
    """)


@pytest.mark.parametrize(
    ("dtypes", "operation"),
    [
        ("dfD", "(one + one, x == x, one + one)"),
        ("dfD", "(one + one, not x, one + one)"),
        ("df", "(one + one, x < x, one + one)"),
        ("D", "(one + one, abs(x), one + one)"),
        ("df", "np.isnan(x)"),
        ("df", "np.isinf(x)"),
        ("df", "np.isfinite(x)"),
    ],
)
def test_testing_a_number_adds_no_warning_to_vectorize(dtypes, operation):
    compare(f"""
        import warnings
        warnings.simplefilter("always")
        np.seterr(all="warn")
        one = np.float64(1)
        def hot(i):
            x = values[i]
            return [{operation}]
        for dtype in "{dtypes}":
            values, half = np.ones(40, dtype), dtype.replace("D", "d")
            bits = values[-1:].view("u4" if half == "f" else "u8")
            # The least subnormal number, and a signalling NaN.
            for last in (1, np.array(np.inf, half).view(bits.dtype) + 1):
                bits[:] = last
                print(np.frompyfunc(hot, 1, 1)(np.arange(40))[-1])
    """)


@pytest.mark.parametrize("handling", ["warn", "raise", "ignore"])
def test_errors_are_reported_from_their_lines(handling):
    compare(f"""
        import warnings
        warnings.simplefilter("always")
        def hot(small, real):
            for i in range(60):
                try:
                    print(small[i] * 3)
                    print(1 / real[i])
                    print(np.sqrt(real[i]))
                    print(np.float32(1e37) * i)
                except FloatingPointError as error:
                    print(error, error.__traceback__.tb_lineno)
        with np.errstate(all="{handling}"):
            hot(np.arange(60, dtype=np.int8), 30.0 - np.arange(60))
    """)


def test_vectorize_sees_the_flags_that_the_interpreter_leaves():
    compare("""
        one = np.ones(1)
        def hot(x):
            return x * 1e308 + (one[0] + 1 if x < 100 else 0)
        for last in (50.0, 200.0):
            print(np.vectorize(hot, "O")([*np.arange(40.0).tolist(), last])[-1])
    """)


def test_recording_leaves_no_flag_of_its_own():
    stats = harness.compare("""
        import ctypes
        libm = ctypes.CDLL("libm.so.6")
        def hot():
            return libm.fetestexcept(0x0F)
        libm.feclearexcept(0x0F)
        print([hot() for _ in range(20)])
    """)
    assert harness.regions_run(stats, function="hot")


def test_numpy_is_not_imported(monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    source = "import sys\nfor i in range(100): memoryview(b'ab')[i & 1]\nprint('numpy' in sys.modules)"
    assert harness.jit("--eager", "-c", source).stdout == "False\n"


def test_the_table_is_that_of_the_installed_headers():
    assert numpy_layout.table() == numpy_layout.TABLE.read_text()


@pytest.mark.parametrize(
    ("name", "difference"),
    [
        ("NPY_ABI_VERSION", "the version of its binary interface"),
        ("PyArrayObject_fields.flags", "the layout of arrays"),
        ("PyArray_Descr.type_num", "the layout of dtypes or scalars"),
        ("PyUFuncObject.nin", "the layout of ufuncs"),
    ],
)
def test_another_layout_gets_the_general_forms_and_a_remark(tmp_path, name, difference):
    rows = dict(line.split()[:2] for line in numpy_layout.TABLE.read_text().splitlines()[1:])

    def packed(changed):
        return struct.pack(f"{len(rows)}q", *(int(value) + 8 * (key == changed) for key, value in rows.items()))

    shutil.copytree(harness.ROOT / "python" / "uoplift", tmp_path / "uoplift")
    module = tmp_path / "uoplift" / "_native.abi3.so"
    assert packed(None) in module.read_bytes()
    module.write_bytes(module.read_bytes().replace(packed(None), packed(name)))
    source, env = HEAT.replace("DTYPE", "float64"), {"PYTHONPATH": str(tmp_path)}
    stats = harness.compare(source, env=env)
    assert harness.regions_run(stats, function="hot")
    assert [uop for uop in stats["uops"] if uop.startswith("_NUMPY")] == []

    result = test_cli.uoplift("explain", "-X", "eager", test_cli.script(tmp_path, source), env=env)
    assert f"differs from those that uoplift knows in {difference}" in " ".join((result.stdout + result.stderr).split())


def test_a_trace_over_arrays_replays_and_compiles_for_both_targets(tmp_path):
    text = test_cli.record(tmp_path, HEAT.replace("DTYPE", "float32"), "hot")
    assert "_NUMPY_STORE_SUBSCR" in text
    status, result = test_cli.replay(text)
    assert (status, result["verdict"]) == (0, "same"), json.dumps(result)
    assert result["compared"]["steps"] > 20
    for target in ("x86_64", "aarch64"):
        assert test_cli.uoplift("asm", "--target", target, "-", stdin=text).status == 0


def test_generated_programs():
    with Runner() as runner:
        tally = fuzz(runner, range(15), select("eager,stress,debug"), features=["numpy"])
    assert not tally.findings, tally.summary()
    assert tally.compiled.total() >= 12
