"""The JIT is a guest in the process: its thread, files and memory must not get in the program's way."""

import os
import textwrap

import pytest

import harness

PRELUDE = """
import ctypes, json, os, resource, sys, threading, time

def status(field):
    lines = open("/proc/self/status").read().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))

def squares(n=20_000):
    total = 0
    for i in range(n):
        total += i * i
    return total

def copy(function):
    return type(function)(function.__code__.replace(co_qualname="copy"), globals(), None, function.__defaults__)

def run_until_compiled(function, between=lambda: None):
    uoplift, deadline = sys.modules.get("uoplift"), time.monotonic() + 100
    function()
    while uoplift and uoplift.is_enabled():
        if any(it["function"] == function.__code__.co_qualname and it["runs"] for it in uoplift.stats()["regions"]):
            return
        assert time.monotonic() < deadline, "nothing was compiled"
        function()
        between()

def long_function(length):
    body = "".join(f"        x = x * 3 + {k} & 0xFFFF if x & {1 << k % 9} else x + 1\\n" for k in range(length))
    names = {}
    exec(f"def long():\\n    x = 1\\n    for _ in range(500):\\n{body}    return x", names)
    return names["long"]
"""

BOTH = pytest.mark.parametrize("options", [(), ("--eager",)], ids=["default", "eager"])


def compare(source, options=(), **how):
    return harness.compare(PRELUDE + textwrap.dedent(source), options=options, **how)


def run(source, *options, **how):
    result = harness.jit(*options, "-c", PRELUDE + textwrap.dedent(source), **how)
    assert (result.status, result.stderr) == (0, "")
    assert not result.stats["faults"]
    return result


def test_compiling_maps_no_arena_of_the_c_library():
    """glibc's second arena shows as 64 MB of address space, most of it without access."""
    result = run("""
        import decimal, sqlite3, ssl
        run_until_compiled(squares)
        run_until_compiled(long_function(30))
        spans = [line.split()[0].split("-") for line in open("/proc/self/maps")]
        print(max(int(end, 16) - int(start, 16) for start, end in spans) >> 20)
    """)
    assert int(result.stdout) < 32


@BOTH
@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", "VmSize"), ("RLIMIT_DATA", "VmData")])
@pytest.mark.parametrize("megabytes", [2, 5, 7, 9])
def test_a_program_that_fits_a_limit_carries_on(options, limit, field, megabytes):
    source = f"""
        long = long_function(400)
        resource.setrlimit(resource.{limit}, ((status("{field}") << 10) + ({megabytes} << 20), resource.RLIM_INFINITY))
        print({{long() for _ in range(8)}}, {{squares() for _ in range(20)}})
    """
    compare(source, (*options, "--loop-threshold=20", "--payback=0"))


@pytest.mark.parametrize(("max_memory", "fits"), [("12M", False), ("400M", True)])
def test_max_memory_covers_the_compiler(max_memory, fits):
    source = """
        body = "".join(f"        x += len(str(x + {k}).strip())\\n" for k in range(400))
        exec(f"def long():\\n    x = 1\\n    for _ in range(50):\\n{body}    return x")
        print(long(), squares())
    """
    stats = compare(source, ("--eager", "--patience=100000", f"--max-memory={max_memory}"))
    assert ("out_of_memory" not in stats["abandoned"]) == fits
    assert harness.regions_run(stats, function="long" if fits else "squares")


def test_a_compilation_goes_on_between_forks():
    """Any thread that was left would also make `fork` warn."""
    source = """
        def fork():
            if not (child := os.fork()):
                os._exit(status("Threads") > 2)
            assert os.waitpid(child, 0)[1] == 0
        long = long_function(100)
        run_until_compiled(long, between=fork)
        print(long())
    """
    assert harness.regions_run(compare(source, ("--payback=0", "--loop-threshold=50")), function="long")


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"])
def test_a_child_compiles_and_exits(fork):
    compare(f"""
        run_until_compiled(squares)
        if not (child := {fork}()):
            threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
            run_until_compiled(copy(squares))
            sys.exit(3)
        print(os.waitpid(child, 0)[1])
        run_until_compiled(copy(squares))
    """)


def test_compiling_goes_on_after_a_stream_of_short_children():
    compare("""
        for _ in range(300):
            os.waitpid(os.fork() or os._exit(0), 0)
        run_until_compiled(squares)
        time.sleep(0.1)
        if not (child := os.fork()):
            run_until_compiled(copy(squares))
            os._exit(3)
        print(os.waitpid(child, 0)[1])
    """)


def test_a_child_exits_after_a_fork_without_handlers():
    """The child must not wait for the thread, which it lacks. That is asleep here, and so holds none of the locks."""
    source = """
        time.sleep(0.05)
        threads = status("Threads")
        if not (child := ctypes.PyDLL(None)._Fork()):
            threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
            sys.exit(3)
        print(threads, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run(source, "--sample-period=1000000").stdout == "2 3\n"


def test_nobody_else_closes_the_files_of_a_child():
    compare("""
        def child():
            for _ in range(100):
                os.closerange(3, 64)
                log = os.open(os.devnull, os.O_WRONLY)
                assert log == 3
                for _ in range(10):
                    os.write(log, b"x")
            os._exit(0)
        print({os.waitpid(os.fork() or child(), 0)[1] for _ in range(60)})
    """)


@BOTH
def test_compiling_needs_no_descriptor(options):
    source = """
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 64))
        run_until_compiled(squares)
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    """
    assert harness.regions_run(compare(source, options), function="squares")


@BOTH
def test_a_jitdump_leaves_descriptors_alone(options, tmp_path):
    source = """
        run_until_compiled(squares)
        os.closerange(3, 64)
        own = os.open("own", os.O_WRONLY | os.O_CREAT)
        os.chdir("/")
        run_until_compiled(copy(squares))
        print(own, os.fstat(own).st_size)
    """
    assert run(source, *options, "--perf=jitdump", env={"JITDUMPDIR": "."}, cwd=tmp_path).stdout == "3 0\n"
    (dump,) = tmp_path.glob("uoplift-*/jit-*.dump")
    assert b"py::copy:" in dump.read_bytes()


def test_a_call_that_needs_a_single_thread_succeeds():
    probe = harness.python("-c", "import os; os.unshare(os.CLONE_THREAD)")
    if probe.status:
        pytest.skip("the system does not allow unshare")
    compare("""
        run_until_compiled(squares)
        os.unshare(os.CLONE_THREAD)
        run_until_compiled(copy(squares))
    """)


@pytest.mark.skipif(os.getuid() != 0, reason="it needs capabilities")
def test_a_capability_that_one_thread_has_kept_can_be_used():
    compare("""
        run_until_compiled(squares)
        libc, PR_SET_KEEPCAPS = ctypes.CDLL(None), 8
        header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert libc.capget(header, sets) == 0 and libc.prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0
        os.setuid(1_000_000)
        assert libc.capset(header, sets) == 0
        os.setgid(1_000_000)
        os.setuid(0)
    """)


WORKERS = {
    "processes": "os.fork() or (squares(100_000), os.close(writer), os.read(reader, 1), os._exit(0))",
    "subprocesses": "kept.append(subprocess.Popen('/bin/cat', stdin=reader, cwd='/'))",
    "threads": "threading.Thread(target=os.read, args=(reader, 1)).start()",
}


@pytest.mark.skipif(os.getuid() != 0, reason="only a user of its own has a known number of processes")
@pytest.mark.parametrize("start", WORKERS.values(), ids=WORKERS)
def test_as_many_workers_fit_under_a_limit(start):
    source = f"""
        import subprocess
        run_until_compiled(squares)
        kept, (reader, writer) = [], os.pipe()
        resource.setrlimit(resource.RLIMIT_NPROC, (12, 12))
        os.setresuid(1_000_000 + os.getpid(), 1_000_000, 0)
        count = 0
        try:
            while count < 100:
                {start}
                count += 1
        except (OSError, RuntimeError):
            print(count)
        os.close(writer)
        os.seteuid(0)
    """
    assert run(source).stdout == "11\n"


def test_deep_calls_use_the_same_pages_again():
    source = PRELUDE + textwrap.dedent("""
        def descend(depth):
            return depth and descend(depth - 1) + 1
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert sum(descend(900) for _ in range(1000)) == 900_000
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """)
    plain, jit = harness.python("-c", source), harness.jit("--include=nothing", "-c", source)
    assert int(jit.stdout) < 1000 < int(plain.stdout)


def test_the_thread_leaves_a_blocked_program_and_comes_back():
    run("""
        run_until_compiled(squares)
        watch = f"until [ $(ls /proc/{os.getpid()}/task | wc -l) = 1 ]; do sleep 0.05; done"
        assert os.system(f"timeout 100 sh -c '{watch}'") == 0
        run_until_compiled(copy(squares))
    """)


@pytest.mark.parametrize(("steps", "status"), [(20, 0), (20_000, 3)])
def test_the_command_refuses_a_trace_that_it_has_no_memory_for(steps, status, tmp_path):
    head = 'uoplift-trace 1\nconst $f = code "f" locals 1\nin $f\n'
    step = "- _LOAD_FAST(0) _TO_BOOL _POP_TOP"
    (tmp_path / "long.trace").write_text(head + f"{step}\n" * steps + f"{step} next exit\n")
    source = """
        import uoplift._cli
        resource.setrlimit(resource.RLIMIT_AS, (64 << 20, resource.RLIM_INFINITY))
        sys.argv[1:] = ["asm", "long.trace"]
        sys.exit(uoplift._cli.main())
    """
    result = harness.python("-c", PRELUDE + textwrap.dedent(source), cwd=tmp_path)
    assert result.status == status, result.stderr
    assert ("long.trace: compiling the trace needs more" in result.stderr) == bool(status)
