"""The measuring commands: their arithmetic, and what they do when something fails. Nothing here judges a speed."""

import argparse
import contextlib
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from xml.etree import ElementTree

import pytest

import harness

BENCHES = harness.ROOT / "benches"
sys.path.append(str(BENCHES))

import chart  # noqa: E402
import commits  # noqa: E402
import installs  # noqa: E402
import micro_programs  # noqa: E402
import micro_switches  # noqa: E402
import results  # noqa: E402
import web  # noqa: E402
import whole_processes  # noqa: E402


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "home"))


def cell(seconds, rss_kb=100):
    return {"steady_s": seconds, "cold_s": seconds * 2, "rss_kb": rss_kb}


def run(**rows):
    return {"method": "made up", "benchmarks": {label: {"engines": engines} for label, engines in rows.items()}}


KERNELS = run(
    nbody={"interpreter": cell(8), "uoplift": cell(1, 400), "pypy": {"error": "exit 1: no"}},
    go={"interpreter": cell(2), "uoplift": cell(1, 100), "pypy": cell(4)},
)


def test_the_worst_row_is_the_slowest_or_the_largest():
    figures = results.Figures([KERNELS])
    assert figures.summary("Kernels", "uoplift", "steady_s") == (pytest.approx(4), 2, "go", 2)
    assert figures.summary("Kernels", "uoplift", "rss_kb") == (pytest.approx(2), 4, "nbody", 2)


def test_a_failure_costs_only_that_engine_that_row():
    figures = results.Figures([KERNELS])
    assert figures.summary("Kernels", "pypy", "cold_s") == (pytest.approx(0.5), 0.5, "go", 1)
    text = results.markdown(figures)
    assert "nbody on pypy: exit 1: no" in text and "1 of 2" in text and "2 of 2" in text


def test_merged_ratios_stay_over_their_own_interpreter():
    slower_day = run(nbody={"interpreter": cell(80), "pypy": cell(8)}, go={"interpreter": cell(20), "pypy": cell(2)})
    figures = results.Figures([KERNELS, slower_day])
    assert figures.ratios["nbody", "uoplift"]["steady_s"] == 8
    assert figures.summary("Kernels", "pypy", "steady_s").mean == pytest.approx(10)
    assert not figures.failures


def test_rows_that_an_interrupted_run_did_not_reach_change_nothing():
    unreached = {"interpreter": {"runs": []}, "uoplift": {"runs": []}}
    figures = results.Figures([KERNELS, run(go=unreached, mako=unreached)])
    assert figures.ratios == results.Figures([KERNELS]).ratios
    assert figures.groups == {"Kernels": ["nbody", "go"]}


def test_the_chart_draws_bars_to_scale():
    apps = run(mako={"interpreter": cell(1), "uoplift": cell(1)})
    root = ElementTree.fromstring(chart.svg(results.Figures([KERNELS, apps])))
    _background, uoplift, pypy, *_ = root.findall("{*}rect")
    assert float(uoplift.get("width")) / float(pypy.get("width")) == pytest.approx(8, rel=0.01)
    assert {"4.00x", "worst 0.50x: go (1 of 2)", "not measured"} <= {text.text for text in root.findall("{*}text")}


def test_peers_reports_a_failing_peer_and_merges(tmp_path):
    (tmp_path / "bm_nbody").mkdir()
    (tmp_path / "bm_nbody" / "run_benchmark.py").write_text(
        "import pyperf, sys\n"
        "assert not sys._jit.is_enabled(), 'broken here'\n"
        "pyperf.Runner().bench_func('nbody', sum, range(100))\n"
    )
    short = ["-b", "nbody", "--rounds=1", "--warmup=0", "--measure=0", "--benchmarks-dir=.", "--deps=."]
    first = harness.python(BENCHES / "peers.py", "--engines=uoplift,jit", "--out=a", *short, cwd=tmp_path)
    assert first.status == 0, first.stderr
    assert "nbody on jit: exit 1: AssertionError: broken here" in first.stdout
    assert re.search(r"\| uoplift +\| \*\*\d", first.stdout)

    again = harness.python(BENCHES / "peers.py", "--engines=none", "--merge=a/results.json", "--out=b", cwd=tmp_path)
    assert again.status == 0
    for name in "results.json", "results.md", "results.svg":
        assert (tmp_path / "a" / name).read_text() == (tmp_path / "b" / name).read_text()

    wrong = harness.python(BENCHES / "peers.py", "--merge=a/results.md", cwd=tmp_path)
    assert wrong.status == 2 and "a/results.md is not a results.json" in wrong.stderr


def test_an_install_is_repeated_only_if_it_failed_or_changed(tmp_path):
    folder = tmp_path / "packages"
    with pytest.raises(installs.InstallError):
        installs.install(folder, "one", ["sh", "-c", 'mkdir "$0"; false', folder])
    installs.install(folder, "one", ["mkdir", folder])
    assert installs.install(folder, "one", ["false"]) == folder
    with pytest.raises(installs.InstallError):
        installs.install(folder, "two", ["false"])


@pytest.mark.parametrize(
    "new, expected",
    [
        ([80, 81, 81, 99], "**-19.8% better**"),
        ([110, 111, 111, 112], "**+9.9% worse**"),
        ([80, 81, 81, 100.6], "-19.8%"),
        ([102, 102, 102, 102], "+1.0%"),
    ],
)
def test_a_change_must_part_the_rounds_and_be_large_enough(new, expected):
    assert commits.change([100.5, 101, 101, 101.5], new) == expected


def test_commits_are_compared_on_the_rows_that_both_finish():
    def rounds(seconds):
        return {"runs": [cell(seconds * (1 + i / 100)) for i in range(4)]}

    rows = run(go={"old": rounds(2), "new": rounds(1)}, nbody={"old": rounds(1), "new": {"error": "no", "runs": []}})
    text = commits.markdown(rows["benchmarks"], 4)
    assert re.search(r"geometric mean +(\| +\*\*-50.0% better\*\* ){2}\| +\+0.0%", text)
    assert "nbody on new: no" in text


def test_each_commit_is_built_once_in_its_own_worktree(tmp_path):
    repository, log = tmp_path / "repository", tmp_path / "log"
    script = repository / "scripts" / "build"
    script.parent.mkdir(parents=True)
    commits.git(repository, "init")
    for body in f"echo old >>'{log}'", f"echo new >>'{log}'", "exit 1":
        script.write_text(f"#!/bin/sh\n{body}\n")
        script.chmod(0o755)
        commits.git(repository, "add", ".")
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        commits.git(repository, *settings, "commit", "-m", "Change the build")

    def build(revision):
        return commits.build(repository, commits.resolve(repository, revision))

    assert build("HEAD~2") != build("HEAD~1")
    assert build("HEAD~2").is_relative_to(installs.home())
    assert log.read_text().split() == ["old", "new"]
    for revision, message in [("HEAD", "does not build"), ("HEAD", "does not build"), ("nowhere", "nowhere")]:
        with pytest.raises(ValueError, match=message):
            build(revision)


def test_every_switch_has_a_program_and_every_flag_exists():
    refusal = harness.python("-m", "uoplift", "--disable=?", "-c", "pass").stderr
    switches = re.search(r": use (.*)", refusal)[1].split(", ")
    flags = {program.off for program in micro_programs.PROGRAMS.values() if program.off}
    assert {f"--disable={switch}" for switch in switches} <= flags
    assert harness.python("-m", "uoplift", *flags, "-c", "pass").status == 0


def test_a_micro_program_says_whether_it_ran_compiled():
    short = argparse.Namespace(warmup=0, measure=0)
    plain, jit = (micro_switches.run(launcher, "calls", short) for launcher in ([], ["-m", "uoplift", "--eager"]))
    assert plain.answers == jit.answers == [repr(micro_programs.PROGRAMS["calls"].run())]
    assert jit.compiled and not plain.compiled


def test_a_whole_process_counts_only_with_the_interpreters_output(tmp_path, capsys):
    program = tmp_path / "program.py"
    program.write_text("print(__debug__)")
    options = argparse.Namespace(names=[], rounds=1, measures=["CPU"], engine=[("liar", [sys.executable, "-O"])])
    assert whole_processes.report("script", {"tiny": program}, options) == 1
    assert re.search(
        r"\| tiny +\| +[\d.]+ \| +[\d.]+x \| WRONG \|\n\| geometric mean .*x \| +- \|", capsys.readouterr().out
    )


def test_each_engine_gets_a_column_for_each_measure():
    def figures(clock, cpu, memory):
        return {"clock": clock, "CPU": cpu, "memory": memory}

    rows = {
        "first": {"interpreter": figures(8, 6, 100), "jit": figures(1, 2, 400), "other": figures(4, 6, 50)},
        "second": {"interpreter": figures(2, 3, 30), "jit": figures(1, 9, 30)},
    }
    text = whole_processes.table("tool", rows, ["jit", "other"], list(whole_processes.MEASURES))
    head, _, *lines = ([cell.strip() for cell in line.split("|")[2:-1]] for line in text.splitlines())
    assert head == ["interpreter s", "interpreter MB", "jit: clock", "CPU", "memory", "other: clock", "CPU", "memory"]
    assert lines == [
        ["8.00", "100", "8.00x", "3.00x", "4.00x", "2.00x", "1.00x", "0.50x"],
        ["2.00", "30", "2.00x", "0.33x", "1.00x", "WRONG", "WRONG", "WRONG"],
        ["", "", "4.00x", "1.00x", "2.00x", "-", "-", "-"],
    ]


def test_each_process_has_its_own_peak_and_an_empty_cache(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import os\n"
        "open(os.environ['XDG_CACHE_HOME'] + '/kept', 'x').close()\n"
        "held = b'x' * (int(os.environ.get('MEGABYTES', 0)) << 20)\n"
    )
    # A process starts out with its parent's peak.
    floor = whole_processes.run([sys.executable], program)[0]["memory"]
    engines = {"large": ["env", f"MEGABYTES={int(floor) + 60}", sys.executable], "interpreter": [sys.executable]}
    figures = whole_processes.measure(program, engines, rounds=2)
    assert figures["large"]["memory"] > figures["interpreter"]["memory"] + 50


def test_startup_finds_the_library_loaded_only_when_switched_on():
    done = harness.python(BENCHES / "startup.py", "--rounds=1")
    assert done.status == 0, done.stderr
    added_mb = dict(re.findall(r"^\| (\S.*?) +\|.* ([-+]\d+\.\d) \|$", done.stdout, re.MULTILINE))
    assert float(added_mb["UOPLIFT=1"]) > float(added_mb["hook, off"]) + 0.5


@contextlib.contextmanager
def mock_server(*answer):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = (200, json.dumps({"pid": os.getpid()})) if self.path == "/status" else answer
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_POST = do_GET

    with http.server.HTTPServer((web.HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield web.Server(server.server_port)
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "plain_answer, jit_answer, is_wrong",
    [((200, "a"), (200, "a"), False), ((200, "a"), (200, "b"), True), ((500, "a"), (500, "a"), True)],
)
def test_the_web_load_compares_every_response(plain_answer, jit_answer, is_wrong):
    with mock_server(*plain_answer) as plain, mock_server(*jit_answer) as jit:
        wrong = web.load(plain, jit, seconds=0, rate=0)
    assert [len(period.latencies_s) for period in jit.periods] == [1] * web.PERIODS
    assert len(wrong) == (web.PERIODS if is_wrong else 0)
    assert "whole run" in web.markdown(plain.periods, jit.periods, 10)


def test_percentile():
    assert web.percentile(range(200, 0, -1), 99) == 198
    assert web.percentile([7], 99) == 7


def test_the_script_lists_its_commands_for_a_wrong_one():
    done = subprocess.run([harness.ROOT / "scripts" / "bench", "nothing"], capture_output=True, text=True)
    assert done.returncode == 1 and "libraries" in done.stderr
