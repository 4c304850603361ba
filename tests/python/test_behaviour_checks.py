"""On a release that has no table, the JIT observes how the interpreter behaves.

Each case runs a copy of the module that takes this release for an unknown one, and has a wrong constant in every table.
"""

import platform
import re
import shutil
import struct

import pytest

import harness
from tools.layout import tables

VERSION = platform.python_version()
RELEASES = {
    release: rows
    for path in (tables.LAYOUTS / platform.machine()).iterdir()
    for release, rows in tables.read(path).items()
}
NAMES = sorted(set().union(*RELEASES.values()))
ABSENT = str(-(2**63))
SERIES = {
    release: [int(rows.get(name, ABSENT).split()[0]) for name in NAMES]
    for release, rows in RELEASES.items()
    if release.rpartition(".")[0] == VERSION.rpartition(".")[0]
}

PROGRAM = r"""
import gc, re, sys
def work(pattern):
    seen = set()
    for i in range(100):
        items = list(range(8))
        del items[1:]
        seen.add((gc.is_tracked((i, i)), sys.getsizeof(items), pattern.match("") is None))
    return seen
print(work(re.compile(r"\B")))
"""


@pytest.fixture(scope="module")
def run_with_wrong(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    shutil.copytree(harness.ROOT / "python" / "uoplift", folder / "uoplift")
    module = folder / "uoplift" / "_native.abi3.so"
    other = next(VERSION[:-1] + digit for digit in "987" if VERSION[:-1] + digit not in RELEASES)
    content = module.read_bytes().replace(VERSION.encode(), other.encode())
    module.write_bytes(content)
    starts = {
        match.start(): values
        for values in SERIES.values()
        for match in re.finditer(re.escape(struct.pack(f"{len(values)}q", *values)), content)
    }
    assert starts

    def write(names, change):
        with module.open("r+b") as file:
            for start, values in starts.items():
                for index in map(NAMES.index, names):
                    file.seek(start + 8 * index)
                    file.write(struct.pack("q", values[index] ^ change))

    def run(*names):
        write(names, 1)
        try:
            return harness.jit("--eager", "-c", PROGRAM, env={"PYTHONPATH": str(folder)})
        finally:
            write(names, 0)

    return run


@pytest.fixture(scope="module")
def expected():
    return harness.python("-c", PROGRAM)


@pytest.mark.parametrize("names", [(), ("TRACKS_EVERY_TUPLE",), ("TRIMS_EVERY_LIST",)], ids=str)
def test_the_jit_follows_the_interpreter(run_with_wrong, expected, names):
    result = run_with_wrong(*names)
    harness.assert_same(result, expected)
    assert harness.regions_run(result.stats, function="work")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("LOOP_POSITIONS", "what a loop keeps on the stack"),
        ("RELEASES_DEEPEST_FIRST", "the order in which values are released"),
        ("TRACKS_DICTS_LAZILY", "which dicts the collector tracks"),
        ("DICT_VERSION_INCREMENT", "the versions of dicts"),
        ("COMPENSATES_EVERY_SUM", "how `sum` rounds"),
        ("EVERY_STOP_HAS_CONTEXT", "the context of a `StopIteration`"),
        ("REPORTS_ASYNC_YIELDS", "how an async generator yields"),
        ("FIRST_FREE_TYPE_WATCHER", "the ids of type watchers"),
        ("MODULE_WATCHER_BIT", "how modules are watched"),
    ],
)
def test_the_jit_stands_down(run_with_wrong, expected, name, reason):
    result = run_with_wrong(name)
    assert (result.status, result.stdout) == (0, expected.stdout)
    assert f"differs from our layout table in {reason}" in result.stderr


def test_the_jit_does_without_its_own_matcher(run_with_wrong, expected):
    right, wrong = run_with_wrong(), run_with_wrong("NO_BOUNDARY_MATCHES_EMPTY")
    harness.assert_same(wrong, expected)
    assert harness.regions_run(wrong.stats, function="work")
    assert right.stats["uops"].keys() - wrong.stats["uops"].keys()
