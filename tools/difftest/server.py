"""A small warm process that forks once for each program, which costs a fraction of starting Python.

It reads a marshalled `(options, laps, code)` from stdin and answers with the child's exit status. Options of None ask
for the plain interpreter. Its arguments are descriptors for the child's stdout, stderr and report, and then libraries
to load. Otherwise it imports little, so that forking stays cheap.
"""

import gc
import marshal
import os
import resource
import signal
import sys
from types import CodeType, FunctionType

import uoplift
import uoplift._jit
import uoplift._switch
from tools.difftest.laps import Laps

PRELOADED = """
    _random _testcapi array collections ctypes faulthandler functools heapq itertools math operator tracemalloc types
    typing warnings weakref
"""
# Eager mode compiles a wide function two dozen times over, which can take a third of this.
CPU_SECONDS = 60
PLAIN_CPU_SECONDS = 1.5
"""Less than the JIT gets, so that running out of time with the JIT means a hang."""
WALL_SECONDS = 120
MEMORY_BYTES = 4 << 30
EXECUTOR_CLASS_BLOCKS = 35
"""What the classes of sites and sentinels take, which are made only for attaching by executors."""


def count_monitored_code() -> int:
    """CPython keeps a block for each code object that has had events. The others are told by their getting one now."""
    gc.unfreeze()
    codes = [each.__code__ for each in gc.get_objects() if type(each) is FunctionType]
    for code in codes:
        codes += [each for each in code.co_consts if type(each) is CodeType]
    distinct = [*{id(code): code for code in codes}.values()]
    tool = sys.monitoring.OPTIMIZER_ID
    sys.monitoring.free_tool_id(tool)
    sys.monitoring.use_tool_id(tool, "difftest")
    before = sys.getallocatedblocks()
    for code in distinct:
        sys.monitoring.set_local_events(tool, code, 0)
    return len(distinct) - (sys.getallocatedblocks() - before)


def run_in_child(options: dict[str, str] | None, laps: Laps, code: bytes, report: int) -> None:
    signal.setitimer(signal.ITIMER_PROF, PLAIN_CPU_SECONDS if options is None else CPU_SECONDS)
    signal.alarm(WALL_SECONDS)
    namespace: dict[str, object] = {"__name__": "__main__", "plan_laps": laps.plan}
    limit, status = sys.getrecursionlimit(), 0
    blocks = sys.getallocatedblocks()
    if options is not None and not uoplift.enable(**options):
        os._exit(2)
    try:
        exec(marshal.loads(code), namespace)
    except BaseException as error:
        print(type(error).__name__, error, file=sys.stderr)
        status = 1
    sys.setrecursionlimit(limit)
    sys.stdout.flush()
    stats = "{}"
    if options is not None:
        stats = uoplift._jit.stats_json()
        uoplift.disable()
    # What finalizers say from here on depends on the order of collection.
    os.close(1)
    os.close(2)
    log = namespace.get("log")
    namespace.clear()
    gc.collect()
    if isinstance(log, list):
        log.clear()
    sys._clear_internal_caches()
    gc.collect()
    left = sys.getallocatedblocks() - blocks
    if options is not None and (options.get("attach") == "monitoring" or sys.version_info < (3, 15)):
        left -= count_monitored_code()
    elif options is not None:
        left -= EXECUTOR_CLASS_BLOCKS
    os.write(report, marshal.dumps((stats, left, laps.made)))
    os._exit(status)


def run(options: dict[str, str] | None, laps: dict[int, int] | None, code: bytes) -> int:
    if (child := os.fork()) == 0:
        stdout, stderr, report = map(int, sys.argv[1:4])
        os.close(0)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        # A run that is killed leaves its laps too. They may be too many for the plain interpreter as well.
        counter = Laps(laps, lambda made: os.pwrite(report, marshal.dumps(("{}", 0, made)), 0))
        run_in_child(options, counter, code, report)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def serve() -> None:
    for name in PRELOADED.split() + sys.argv[4:]:
        __import__(name)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys._clear_internal_caches()
    gc.collect()
    gc.freeze()
    while size := sys.stdin.buffer.read(8):
        status = run(*marshal.loads(sys.stdin.buffer.read(int.from_bytes(size))))
        os.write(1, b"%d\n" % status)


if __name__ == "__main__":
    uoplift._jit.option_table()  # Loads the native module once for all children.
    serve()
