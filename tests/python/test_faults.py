"""A fault inside the JIT costs speed and is counted, but the program goes on."""

import pytest

import harness

STAGES = ["record", "analysis", "passes", "refcounts", "codegen", "memory", "protect", "install"]

# Runs until the JIT has got as far as the fault, and then for as long again.
PROGRAM = """
import time, uoplift

def term(i):
    return i * 0.5 if i % 3 else i

def loop():
    total = 0
    for i in range(20_000):
        total += term(i)
    return total

expected, deadline = loop(), time.monotonic() + 60
while not uoplift.stats()["faults"] and time.monotonic() < deadline:
    assert loop() == expected
print({loop() for _ in range(5)})
"""


@pytest.mark.parametrize("stage", STAGES)
def test_the_program_survives(stage):
    result = harness.jit(f"--inject-fault={stage}", "-c", PROGRAM)
    assert (result.status, result.stdout) == (0, "{133326666.5}\n"), result.stderr
    assert result.stats["faults"].get(stage), result.stats["faults"]
    assert not harness.regions_run(result.stats)
    assert len(result.stderr.splitlines()) <= 1


def test_eager_mode_stops_at_a_fault():
    result = harness.jit("--eager", "--inject-fault=analysis", "-c", PROGRAM)
    assert result.status != 0
    assert result.stdout == ""
    assert "analysis" in result.stderr.lower()


EXHAUSTING = """
import resource

class Node:
    def __init__(self, rest):
        self.rest = rest

def grow(count):
    chain = None
    for _ in range(count):
        chain = %s

grow(300_000)
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (24 << 20), resource.RLIM_INFINITY))
for _ in range(3):
    try:
        grow(1 << 40)
    except MemoryError:
        print("raised")
"""


@pytest.mark.parametrize("link", ["chain, 1", "[chain]", "Node(chain)", "(lambda rest: lambda: rest)(chain)"])
def test_running_out_of_memory_in_compiled_code_raises(link):
    result = harness.jit("--eager", "-c", EXHAUSTING % link)
    assert (result.status, result.stdout) == (0, "raised\n" * 3), result.stderr
    assert harness.regions_run(result.stats, function="grow")
    assert result.stats["discarded"]["out_of_memory"]


def test_compiled_code_is_discarded_without_memory():
    pytest.importorskip("_testcapi")
    source = """if True:
        import _testcapi, os, sys, uoplift
        for i in range(100):
            pass
        assert uoplift.stats()["regions"][0]["runs"]
        clear, leave = sys._clear_internal_caches, os._exit
        _testcapi.set_nomemory(0)
        clear()
        leave(7)
    """
    assert harness.jit("--eager", "-c", source).status == 7
