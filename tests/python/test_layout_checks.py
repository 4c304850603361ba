"""A wrong entry in a layout table makes the JIT stand down. Each case changes the table inside a copy of the module."""

import platform
import re
import shutil
import struct

import pytest

import harness
import test_pacing
from tools.layout import tables

RELEASES = {
    release: rows
    for path in (tables.LAYOUTS / platform.machine()).iterdir()
    for release, rows in tables.read(path).items()
}
ABSENT = -(2**63)
# The module's table has a place for the entries of every release.
ENTRIES = {
    name: RELEASES[platform.python_version()].get(name, str(ABSENT)).split()[0]
    for name in sorted(set().union(*RELEASES.values()))
}

# Members of structs outside CPython's public headers, by struct.
CHECKED = {
    "Range": "start stop step length",
    "Enumerate": "index iterator result long_index",
    "Zip": "count iterators result strict",
    "DictIterator": "dict used position result left",
    "Map": "iterators function",
    "SetIterator": "set",
    "Property": "getter setter",
    "MethodWrapper": "function",
    "_PyRangeIterObject": "start step len",
    "_PyListIterObject": "it_index it_seq",
    "_PyTupleIterObject": "it_index it_seq",
    "_PyDictViewObject": "dv_dict",
    "PyModuleObject": "md_dict",
    "PyDictKeysObject": "dk_log2_size dk_log2_index_bytes dk_kind dk_usable dk_nentries dk_indices",
    "PyDictKeyEntry": "me_hash me_key me_value",
    "PyDictUnicodeEntry": "me_key me_value",
    "PyFrameObject": "f_back f_frame",
    "PyGC_Head": "_gc_next _gc_prev",
    "PyGenObject": "gi_name gi_weakreflist gi_frame_state gi_iframe",
    "_Py_freelist": "freelist size",
    "gc_generation": "count",
    "PyDictValues": "capacity size embedded valid values",
    "_PyInterpreterFrame": "f_executable previous f_funcobj f_globals f_builtins instr_ptr stackpointer"
    " owner localsplus",
    "PyInterpreterState": "common_consts gc gc.enabled gc.generations gc.generation0 gc.collecting gc.heap_size"
    " object_state.freelists active_code_watchers active_func_watchers type_watchers",
    "interpreter": "ref_tracer",
    "_Py_freelists": "floats ints tuples lists dicts dictkeys pymethodobjects",
    "_PyExecutorArray": "executors",
    "_PyExecutorObject": "vm_data.opcode vm_data.oparg vm_data.index vm_data.code jit_code exits",
    "runtime": "small_ints ascii empty_tuple",
    "sizeof": "_PyRuntimeState PyInterpreterState PyThreadState _PyInterpreterFrame PyGenObject Range Zip DictIterator",
    "op": "LOAD_FAST ENTER_EXECUTOR",
}
CONSTANTS = """
    PYC_MAGIC MANAGED_DICT_OFFSET MANAGED_WEAKREF_OFFSET FRAME_CREATED FRAME_SUSPENDED FRAME_SUSPENDED_YIELD_FROM
    FRAME_EXECUTING FRAME_CLEARED FRAME_OWNED_BY_GENERATOR
""".split()

SUMS = """
from array import array
from collections import deque, namedtuple
from functools import lru_cache
square = lru_cache(lambda x: x * x)
Point = namedtuple("Point", "x y")
def sums(values, queue, point):
    total = 0
    for i in range(100):
        queue.append(i)
        total += values[i] + point.y + square(3)
    return total
print(sums(array("i", range(100)), deque(maxlen=3), Point(1, 2)))
"""


@pytest.fixture(scope="module")
def run_with_wrong(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    shutil.copytree(harness.ROOT / "python" / "uoplift", folder / "uoplift")
    module = folder / "uoplift" / "_native.abi3.so"
    table = struct.pack(f"{len(ENTRIES)}q", *map(int, ENTRIES.values()))
    starts = [match.start() for match in re.finditer(re.escape(table), module.read_bytes())]
    assert starts

    def write(name, value):
        with module.open("r+b") as file:
            for start in starts:
                file.seek(start + 8 * list(ENTRIES).index(name))
                file.write(struct.pack("q", value))

    def run(name, source, options=("--eager",)):
        write(name, int(ENTRIES[name]) + 8)
        try:
            return harness.jit(*options, "-c", source, env={"PYTHONPATH": str(folder)})
        finally:
            write(name, int(ENTRIES[name]))

    return run


def test_an_entry_that_is_never_read_does_no_harm(run_with_wrong):
    # Only a trace from CPython's own recorder has this member.
    result = run_with_wrong("_PyUOpInstruction.operand0", SUMS)
    assert result.stderr == ""
    assert harness.regions_run(result.stats, function="sums")


@pytest.mark.parametrize(
    "name", [f"{owner}.{member}" for owner in CHECKED for member in CHECKED[owner].split()] + CONSTANTS
)
def test_the_jit_stands_down(run_with_wrong, name):
    result = run_with_wrong(name, "print(1)")
    assert (result.status, result.stdout) == (0, "1\n")
    assert "differs from our layout table in" in result.stderr


@pytest.mark.parametrize(
    ("name", "uop"),
    [("Array.items", "ARRAY"), ("Array.descr", "ARRAY"), ("Deque.maxlen", "DEQUE"), ("TupleGetter.index", "TUPLE")]
    + [(name, "CACHED") for name in ENTRIES if name.startswith(("Cache.", "CacheLink."))],
)
def test_the_jit_does_without_a_class_of_an_extension(run_with_wrong, name, uop):
    right, wrong = harness.jit("--eager", "-c", SUMS), run_with_wrong(name, SUMS)
    harness.assert_same(wrong, harness.python("-c", SUMS))
    assert harness.regions_run(wrong.stats, function="sums")
    assert any(uop in each for each in right.stats["uops"].keys() - wrong.stats["uops"].keys())


LIBRARY = """
import functools, itertools, operator, re, struct
def sums(add, real, first, found, packer):
    total = 0
    for i in itertools.islice(range(99), 50):
        total += add(i) + real(add) + first([i]) + found.end("a") + len(found.lastgroup) + packer.unpack(b"a")[0]
    return total + sum([i for i in itertools.chain(range(50))])
add = functools.partial(lambda a, b: a + b, 1)
add.real = 2
print(sums(add, operator.attrgetter("real"), operator.itemgetter(0), re.match("(?P<a>b)", "b"), struct.Struct("b")))
"""
PRIVATE = ("Partial.", "AttrGetter.", "ItemGetter.", "Chain.", "Islice.", "Match.", "Pattern.", "Packer.")


def test_the_jit_does_without_a_class_of_the_library(run_with_wrong):
    right, expected = harness.jit("--eager", "-c", LIBRARY), harness.python("-c", LIBRARY)
    for name in [name for name in ENTRIES if name.startswith(PRIVATE)]:
        wrong = run_with_wrong(name, LIBRARY)
        harness.assert_same(wrong, expected)
        assert right.stats["uops"].keys() - wrong.stats["uops"].keys(), name


@pytest.mark.parametrize(
    "name",
    ["sizeof.gc_stats"]
    + [f"PyInterpreterState.gc.{member}" for member in ("generation_stats", "long_lived_total", "long_lived_pending")],
)
def test_the_jit_does_without_pacing_the_collector(run_with_wrong, name):
    result = run_with_wrong(name, test_pacing.PRELUDE + "age(13); report(collections() - start)", options=())
    assert (result.stdout, result.stderr) == ("[1]\n", "")
    assert result.stats["samples"] and not result.stats["collections_postponed"]
