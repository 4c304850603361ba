"""Statistics, `explain` and `record` cover every process of a program, however it ends."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from command import BUSY, UOPLIFT, explanation, script, uoplift

# Each of the two workers gets one task. Leaving the block ends them by SIGTERM.
POOL = """
    import multiprocessing, sys, busy
    def keep(given):
        global barrier
        barrier = given
    def task(_):
        barrier.wait()
        busy.work()
    if __name__ == "__main__":
        context = multiprocessing.get_context(sys.argv[1])
        with context.Pool(2, keep, [context.Barrier(2)]) as pool:
            pool.map(task, range(2))
"""
BOTH = ("-X", "stats_json=stats.json")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory with `busy.py`. Nothing may be left in the directory for temporary files."""
    script(tmp_path, BUSY, "busy.py")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    assert [*tmp_path.glob("tmp/uoplift*"), *tmp_path.glob(".stats*")] == []


def assert_workers_are_seen(folder, explained, count):
    """Both the statistics and the explanation have `spin`, merged and in so many processes."""
    stats = json.loads((folder / "stats.json").read_text())
    workers = {it["pid"]: harness.regions_run(it, function="spin") for it in stats["processes"]}
    workers = {pid: regions for pid, regions in workers.items() if regions}
    assert len(workers) == count and stats["processes"][0]["pid"] not in workers
    runs = sum(region["runs"] for regions in workers.values() for region in regions)
    assert sum(region["runs"] for region in harness.regions_run(stats, function="spin")) == runs
    assert stats["regions_compiled"] == sum(process["regions_compiled"] for process in stats["processes"])

    def spins(lines):
        return any(line["function"] == "spin" and line["module"] == "busy" and line["compiled"] > 0.5 for line in lines)

    assert spins(explained["lines"]) and "Give it more work" not in str(explained["remarks"])
    assert {process["pid"] for process in explained["processes"] if spins(process["lines"])} == set(workers)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool(folder, method):
    assert_workers_are_seen(folder, explanation(*BOTH, script(folder, POOL), method), 2)


def test_pytest_with_two_workers(folder):
    script(folder, "import busy\ndef test_it(): busy.work()", "test_it.py")
    words = ["pytest", "-n", "2", "--dist=each", "-p", "xdist.plugin", "-p", "no:cacheprovider", "--assert=plain"]
    assert_workers_are_seen(folder, explanation(*BOTH, *words, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}), 2)


def test_gunicorn_stopped_by_sigterm(folder):
    source = """
        import multiprocessing, busy
        barrier = multiprocessing.get_context("fork").Barrier(2)
        def app(environ, respond):
            barrier.wait()
            busy.work()
            respond("200 OK", [])
            return [b"done"]
    """
    script(folder, source, "site_app.py")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = ["gunicorn", "--preload", "-w", "2", "-t", "0", "-b", f"fd://{listener.fileno()}", "site_app:app"]
        command = [UOPLIFT, "explain", "--json", *BOTH, *words]
        env = harness.environment({"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)})
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stdout=subprocess.PIPE, env=env) as server:
            try:
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
                with ThreadPoolExecutor(2) as clients:
                    pages = clients.map(lambda _: opener.open(url, timeout=harness.TIMEOUT).read(), range(2))
                assert list(pages) == [b"done"] * 2
            finally:
                server.terminate()
            output = server.communicate(timeout=harness.TIMEOUT)[0]
    assert server.returncode == 0
    assert_workers_are_seen(folder, json.loads(output), 2)


def test_record_and_report_cover_a_pool(folder):
    path = script(folder, POOL)
    result = uoplift("record", "--json", "--by-process", "-o", "traces", path, "fork")
    found = [entry for entry in map(json.loads, result.stdout.splitlines()) if entry["function"] == "spin"]
    assert len({entry["pid"] for entry in found}) == 2, result.stderr
    assert all(f"pid{entry['pid']}" in entry["trace"] for entry in found)
    assert all("\nentry" in (folder / entry["trace"]).read_text() for entry in found if entry["runs"])
    page = uoplift("report", "-o", "-", path, "fork").stdout
    assert "<h2>Processes</h2>" in page and page.count("forked by") == 2 and " in 2 processes" in page


def test_a_region_from_before_the_fork_is_recorded_with_the_childs_counts(folder):
    source = """
        import os
        def hot():
            for i in range(50): pass
        for _ in range(9): hot()
        if os.fork() == 0:
            for _ in range(100): hot()
            os._exit(0)
        os.wait()
    """
    options = ["-X", "eager", "-X", "include=*:hot", *BOTH]
    result = uoplift("record", "--json", "-o", "traces", *options, script(folder, source))
    entry = max(map(json.loads, result.stdout.splitlines()), key=lambda entry: entry["runs"])
    assert entry["runs"] == entry["processes"][0]["runs"] == 100 and len(entry["processes"]) == 2
    assert json.loads(uoplift("replay", "--json", entry["trace"]).stdout)["verdict"] == "same"
    _, child = json.loads((folder / "stats.json").read_text())["processes"]
    assert (child["regions_compiled"], sum(region["runs"] for region in child["regions"])) == (0, 100)


ENDINGS = {
    "exit": "os._exit(3)",
    "killed": "signal.pthread_kill(threading.get_ident(), signal.SIGTERM)",
    "killed for good": "signal.pthread_kill(threading.get_ident(), signal.SIGKILL)",
    "own handler": "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); os.kill(os.getpid(), signal.SIGTERM)",
    "raised again": "signal.signal(signal.SIGTERM, signal.SIG_DFL); signal.raise_signal(signal.SIGTERM)",
}


@pytest.mark.parametrize("ending", ENDINGS.values(), ids=ENDINGS)
def test_the_figures_survive_and_the_program_ends_as_it_would(folder, ending):
    """No checkpoint comes with `pthread_kill`, so it stands for a signal from outside."""
    source = f"""
        import os, re, signal, sys, threading, busy
        busy.work()
        caught = re.search("SigCgt:(.*)", open("/proc/self/status").read())[1]
        print(signal.getsignal(signal.SIGTERM), int(caught, 16) >> signal.SIGTERM - 1 & 1, flush=True)
        {ending}
    """
    path = script(folder, source)
    expected, actual = harness.python(path), harness.jit(path)
    harness.assert_same(actual, expected)
    assert expected.status != 0 and harness.regions_run(actual.stats, function="spin")


def test_explain_survives_a_signal_that_is_sent_to_it(folder):
    command = [UOPLIFT, "explain", "--json", "-c", "import busy, time; busy.work(); print(flush=True); time.sleep(999)"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=harness.environment()
    ) as process:
        process.stderr.readline()
        (journals,) = (folder / "tmp").iterdir()
        modes = {oct(path.stat().st_mode & 0o777) for path in [journals, *journals.iterdir()]}
        process.terminate()
        output, errors = process.communicate(timeout=harness.TIMEOUT)
    assert modes == {"0o700", "0o600"}
    assert process.returncode == 6 and f"signal {signal.SIGTERM:d}" in errors.decode()
    assert json.loads(output)["lines"][0]["function"] == "spin"


def test_the_file_is_private_unless_it_was_there_and_is_reached_through_a_link(folder):
    path = folder / "stats.json"
    harness.python("-m", "uoplift", "--stats-json=stats.json", "-c", "pass")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o664)
    os.symlink(path, "link.json")
    before = json.loads(path.read_text())["run"]
    harness.python("-m", "uoplift", "--stats-json=link.json", "-c", "pass")
    after = json.loads(path.read_text())
    assert path.stat().st_mode & 0o777 == 0o664 and after["run"] != before and len(after["processes"]) == 1


def test_a_stream_gets_the_figures_once():
    result = harness.python("-m", "uoplift", "--eager", "--stats-json=/dev/stdout", "-c", "for i in range(99): pass")
    assert harness.regions_run(json.loads(result.stdout), file="<string>")


def test_many_short_children_are_added_up_as_one():
    source = """
        import os
        def hot():
            for i in range(50): pass
        for _ in range(9): hot()
        for _ in range(70):
            if os.fork() == 0:
                hot()
                os._exit(0)
            os.wait()
    """
    first, *children = harness.compare(source, options=["--eager", "--include=*:hot"])["processes"]
    assert len(children) == 63 and children[0]["pid"] == 0
    assert sum(region["runs"] for child in children for region in child["regions"]) == 70


def test_a_child_of_an_earlier_run_leaves_the_file_alone(folder):
    harness.python("-m", "uoplift", "--stats-json=stats.json", "-c", "pass")
    before = (folder / "stats.json").read_text()
    env = {"UOPLIFT": "1", "UOPLIFT_EAGER": "1", "UOPLIFT_STATS_RUN": f"earlier:{folder / 'stats.json'}"}
    done = subprocess.run([sys.executable, "-c", "for i in range(99): pass"], env=harness.environment(env))
    assert done.returncode == 0 and (folder / "stats.json").read_text() == before


def test_a_program_that_starts_meanwhile_joins_the_run(folder):
    variables = {"UOPLIFT": "1", "UOPLIFT_STATS_JSON": "stats.json"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": harness.environment(variables)}
    with subprocess.Popen([sys.executable, "-uc", "print(); input()"], **pipes) as server:
        server.stdout.readline()
        harness.python("-c", "for i in range(99): pass", env=variables | {"UOPLIFT_EAGER": "1"})
        server.communicate(b"\n", timeout=harness.TIMEOUT)
    first, other = json.loads((folder / "stats.json").read_text())["processes"]
    assert first["pid"] == server.pid and harness.regions_run(other, file="<string>")
