"""The `uoplift` executable, on programs that it runs itself."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import harness
from command import UOPLIFT, script, uoplift

REPLAYS = sorted((harness.ROOT / "tests/traces/replay").glob("*.trace"))
SECTIONS = ["Hot lines", "Flame graph", "Packages", "Source", "Timeline", "Regions"]

LOOP = """
    def größe(xs):
        total = 0.0
        for i in range(20):
            total += xs[i % 3] * i  # <script>alert(1)</script> \x1b[2J
        return total
    print([größe([1.5, 2.5, 3.5]) for _ in range(5)][0])
"""


def record(folder, source, function, *options):
    """The text of the first trace that starts in `function`."""
    result = uoplift("record", "-o", folder / "traces", "-X", "eager", "--json", *options, script(folder, source))
    assert result.status == 0, result.stderr
    entries = [json.loads(line) for line in result.stdout.splitlines()]
    return next(Path(it["trace"]) for it in entries if it["function"] == function).read_text(encoding="utf-8")


def replay(text, *options):
    result = uoplift("replay", "--json", *options, "-", stdin=text)
    return result.status, json.loads(result.stdout)


def explain(folder, source):
    result = uoplift("explain", "--json", script(folder, source))
    assert result.status == 0, result.stderr
    explanation = json.loads(result.stdout)
    return explanation, " ".join(advice["reason"] for line in explanation["lines"] for advice in line["advice"])


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    return record(tmp_path_factory.mktemp("loop"), LOOP, "größe")


def test_a_recording_has_source_counts_and_state(loop):
    assert loop.startswith("uoplift-trace 2\n")
    assert "line 5 | total += xs[i % 3] * i" in loop and "\x1b" not in loop
    assert re.search(r"^runs [1-9]", loop, re.MULTILINE) and "list(1.5, 2.5, 3.5)" in loop


def test_no_data_leaves_out_the_objects(tmp_path):
    text = record(tmp_path, LOOP, "größe", "--no-data")
    assert "2.5" not in text
    assert replay(text)[1]["refused"].startswith("it has no entry state")


def test_capturing_runs_none_of_the_programs_code_and_takes_only_named_attributes(tmp_path):
    source = """
        class Meta(type):
            def __getattribute__(cls, name): raise SystemExit(name)
        class Nosy(list, metaclass=Meta):
            def __iter__(self): raise SystemExit("iter")
            def __len__(self): raise SystemExit("len")
            def __getattr__(self, name): raise SystemExit(name)
            @property
            def never(self): raise SystemExit("never")
        def hot(nosy):
            for i in range(5000):
                if i < 0: nosy.never, nosy.missing
                nosy.count_ += i
        nosy = Nosy([41])
        nosy.count_, nosy.password = 0, "hunter2"
        hot(nosy)
    """
    text = record(tmp_path, source, "hot")
    assert '[list, 41], ["count_"' in text and "hunter2" not in text
    assert replay(text)[0] == 0


def test_record_keeps_earlier_files_unless_forced(tmp_path):
    record(tmp_path, LOOP, "größe")
    (tmp_path / "traces/mine.trace").write_text("mine")
    again = uoplift("record", "-o", "traces", "-c", "print('ran')", cwd=tmp_path)
    assert (again.status, again.stdout) == (3, "") and "--force" in again.stderr
    assert uoplift("record", "-o", "traces", "--force", "-X", "eager", "program.py", cwd=tmp_path).status == 0
    assert not (tmp_path / "traces/mine.trace").exists()


@pytest.mark.parametrize("ending", ["1 / 0", "import os; os._exit(3)", "import os; os.kill(os.getpid(), 9)"])
def test_record_keeps_what_it_has_when_the_program_fails(tmp_path, ending):
    result = uoplift("record", "-o", tmp_path, "-X", "eager", "-c", f"for i in range(5000): i + 1\n{ending}")
    assert result.status == 6
    assert any("line 1 | for i in range(5000)" in path.read_text() for path in tmp_path.glob("*.trace"))


def test_record_keeps_what_it_has_when_interrupted(tmp_path):
    code = "n = 0\nwhile True:\n    n += 1\n    if n == 100_000: print(flush=True)"
    command = [UOPLIFT, "record", "-o", tmp_path, "-X", "eager", "-c", code]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=harness.environment()
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=harness.TIMEOUT)[1]
    assert process.returncode == 6 and list(tmp_path.glob("*.trace"))


@pytest.mark.parametrize(
    ("words", "named"),
    [(["-X", "eagre", "-c", "pass"], "`eager`"), (["-X", "max-memory=lots", "-c", "pass"], "lots"), (["-m"], "-m")],
)
def test_a_wrong_command_line_is_not_taken_for_a_failing_program(words, named):
    result = uoplift("explain", *words)
    (message,) = result.stderr.splitlines()
    assert result.status == 2 and named in message


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_source_lines_are_counted_as_python_counts_them(tmp_path, ending):
    assert "line 5 | total += xs[i % 3] * i" in record(tmp_path, textwrap.dedent(LOOP).replace("\n", ending), "größe")


def test_the_program_gets_its_own_arguments(tmp_path):
    script(tmp_path, "import sys; print(__name__, sys.argv[1:])")
    result = uoplift("record", "-o", "traces", "-m", "program", "--json", "-o", "x", cwd=tmp_path)
    assert result.stdout == "__main__ ['--json', '-o', 'x']\n"


@pytest.mark.parametrize("path", REPLAYS, ids=lambda path: path.stem)
def test_each_kept_trace_replays(path):
    status, result = replay(path.read_text(encoding="utf-8"))
    assert (status, result["verdict"]) == (0, "same"), result
    assert result["compared"]["steps"] > 5


@pytest.mark.parametrize("name", ["conditions", "consumers", "kept_arguments", "kept_tuples", "next_tuple"])
def test_a_trace_of_version_1_replays_to_its_return(name):
    _, result = replay((harness.ROOT / f"tests/traces/replay/{name}_version_1.trace").read_text(encoding="utf-8"))
    assert (result["verdict"], result["compared"]["end"]) == ("same", "returned"), result


def test_a_replay_says_that_it_lacks_a_map_over_tuples():
    _, result = replay((harness.ROOT / "tests/traces/format/map_of_tuples_version_1.trace").read_text(encoding="utf-8"))
    assert result["verdict"] == "partial", result
    assert "a `map` over `zip`" in result["compared"]["detail"]


def test_closures_and_generators_that_the_trace_makes_replay(tmp_path):
    source = """
        def hot(rows):
            total = 0
            for scale in range(5000):
                for value in (item * scale for item in rows):
                    total += value
            return total
        hot([1, 2, 3])
    """
    record(tmp_path, source, "hot")
    results = [json.loads(line) for line in uoplift("replay", "--json", tmp_path / "traces").stdout.splitlines()]
    assert {result["verdict"] for result in results} <= {"same", "partial"}
    whole = [it for it in results if it["verdict"] == "same" and "_YIELD_VALUE" in Path(it["trace"]).read_text()]
    assert max(result["compared"]["steps"] for result in whole) > 1000


def test_a_builtin_that_consumes_a_generator_replays(tmp_path):
    source = """
        def hot(rows):
            total = 0
            for scale in range(5000):
                total += sum(item * scale for item in rows) + max(item for item in rows)
            return total
        hot([1, 2, 3])
    """
    record(tmp_path, source, "hot")
    results = [json.loads(line) for line in uoplift("replay", "--json", tmp_path / "traces").stdout.splitlines()]
    assert {result["verdict"] for result in results} <= {"same", "partial"}
    whole = [it for it in results if it["verdict"] == "same" and '"<builtin>"' in Path(it["trace"]).read_text()]
    assert max(result["compared"]["steps"] for result in whole) > 1000


def test_a_function_that_calls_itself_without_frames_replays(tmp_path):
    text = record(tmp_path, "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(24)", "fib")
    assert "recurse" in uoplift("opt", "-", stdin=text).stdout
    assert replay(text)[1]["verdict"] in ("same", "partial")


def test_a_replay_ends_at_an_exception_that_the_trace_catches(tmp_path):
    source = """
        def hot(table):
            for key in range(5000):
                try:
                    table[key % 9]
                except KeyError:
                    pass
        hot(dict.fromkeys(range(8)))
    """
    text = record(tmp_path, source, "hot")
    assert " catch 0 " in text
    status, result = replay(text)
    assert (status, result["verdict"], result["compared"]["end"]) == (0, "same", "raised")


def test_a_generator_that_compiled_code_resumes_is_recorded(tmp_path):
    source = """
        def leaves(depth):
            if depth:
                for _ in range(2):
                    yield from leaves(depth - 1)
            yield depth
        total = 0
        for leaf in leaves(11):
            total += leaf
    """
    assert "_YIELD_VALUE" in record(tmp_path, source, "leaves")


def test_replay_reports_all_three_times(loop):
    result = uoplift("replay", "-", stdin=loop)
    assert result.status == 0
    assert re.search(r"same: \d+ steps.*\n  evaluator .*, native .*, compiled in ", result.stdout)


def test_replay_shows_the_first_difference(tmp_path):
    """A wrong result is planted by giving native code another entry state."""
    (tmp_path / "sitecustomize.py").write_text(
        textwrap.dedent("""
        from uoplift import _native
        class Tampered:
            def __init__(self, text): self.real = REAL(text)
            def __getattr__(self, name): return getattr(self.real, name)
            def run_native(self, entry):
                entry[1][0][0][1] = 7.0
                return self.real.run_native(entry)
        REAL, _native.Replay = _native.Replay, Tampered
        """)
    )
    text = by_hand("- _NOP", "@xs", "@xs = list(1.0, 2.0)")
    result = uoplift("replay", "-", stdin=text, env={"PYTHONPATH": str(tmp_path)})
    assert result.status == 1 and "mismatch" in result.stdout
    assert "first difference: the list @xs, item 1\n    evaluator: 2.0\n    native:    7.0" in result.stdout


def test_a_missing_guard_is_refused(loop):
    status, result = replay(loop.replace("_GUARD_TOS_FLOAT", ""))
    assert status == 4 and result["refused"].endswith("lacks _GUARD_TOS_FLOAT")


def by_hand(steps, local="1", objects="", names=""):
    return f"""uoplift-trace 1 const $f = code "f" locals 1 in $f {steps}
        entry(@f, [{local}], []) {objects}
        @f = function(@code, @names, @names, None, None, []) @names = namespace()
        @code = code("f", "f.py", 1, [1, 0, 0, 3, 4, 40], ["x"], [], [], [], [{names}])"""


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ("- _LOAD_FAST(9)", "s0 uses a local that its code does not have"),
        ("- _POP_TOP", "s0 cannot run: stack underflow"),
        ("- _LOAD_DEREF(0)", "s0 needs a cell"),
        ("- _LOAD_FAST(0) - _LOAD_FAST(0) - _LIST_APPEND(1)", "s2 adds to what is not a list"),
        ("top: _LOAD_FAST(0) next top", "s0 overflows the stack"),
        ("top: _NOP next top", "it is still running after 10000000 steps"),
    ],
)
def test_a_broken_precondition_is_refused(steps, complaint):
    assert replay(by_hand(steps)) == (4, {"trace": "<stdin>", "verdict": "refused", "refused": complaint})


def test_an_endless_loop_stops_at_the_bound():
    add = "_GUARD_TOS_INT _GUARD_NOS_INT _BINARY_OP_ADD_INT _POP_TOP_INT _POP_TOP_INT"
    steps = f"""- _START_EXECUTOR top: _LOAD_FAST(0) - _LOAD_SMALL_INT(1) - {add} - _SWAP_FAST(0) _POP_TOP
        - _CHECK_PERIODIC _JUMP_BACKWARD_NO_INTERRUPT(5) next top"""
    status, result = replay(by_hand(steps))
    assert (status, result["compared"]["end"], round(result["compared"]["steps"], -2)) == (0, "bounded", 1_000_000)


def test_a_file_reaches_only_the_listed_library(tmp_path):
    call = "- _LOAD_FAST(0) - _PUSH_NULL - _DO_CALL(0)"
    assert replay(by_hand(call, "@it", '@it = library("input")'))[1]["compared"]["detail"] == "`input`"
    special = by_hand("- _LOAD_FAST(0) - _LOAD_ATTR(0)", "@f", names='"__globals__"')
    assert "the special attribute `__globals__`" in replay(special)[1]["compared"]["detail"]


def test_replay_says_what_was_not_captured(tmp_path):
    source = """
        import io
        def hot(stream):
            for i in range(5000):
                stream.tell()
        hot(io.BytesIO())
    """
    status, result = replay(record(tmp_path, source, "hot"))
    assert (status, result["verdict"], result["compared"]["detail"]) == (4, "partial", "a `_io.BytesIO` object")


def test_without_a_fitting_python_the_status_says_so(loop):
    result = uoplift("replay", "--python", "/bin/false", "-", stdin=loop)
    assert result.status == 5 and "--python" in result.stderr


def test_explain_is_honest_about_c(tmp_path):
    source = "import hashlib, time\nwhile time.thread_time() < 0.5: hashlib.pbkdf2_hmac('sha256', b'a', b'b', 100_000)"
    explanation, reasons = explain(tmp_path, source)
    assert explanation["in_c"] > 0.8 and "line 2: the time is in C" in reasons
    assert "no JIT makes faster" in explanation["remarks"][-1]


def test_explain_is_honest_about_waiting(tmp_path):
    explanation, _ = explain(tmp_path, "import time; time.sleep(0.6)")
    assert "waited" in explanation["remarks"][0]


def test_report_replaces_only_a_report(tmp_path):
    path = script(tmp_path, "pass")
    assert uoplift("report", "-o", path, path).status == 3 and path.read_text() == "pass"
    assert [uoplift("report", path, cwd=tmp_path).status for _ in range(2)] == [0, 0]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_report_in_a_browser(tmp_path):
    page = tmp_path / "page.html"
    assert uoplift("report", "-o", page, script(tmp_path, LOOP.replace("range(20)", "range(20_000_000)"))).status == 0
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking".split()
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    done = subprocess.run(["chromium", *flags, page.as_uri()], capture_output=True, text=True, timeout=harness.TIMEOUT)
    dom = done.stdout
    assert re.findall(r"<h2>(.*?)</h2>", dom) == SECTIONS, done.stderr
    assert "<script" not in dom and "&lt;script&gt;alert(1)" in dom and "\x1b" not in dom
    assert all(part in dom for part in ("größe", 'class="node"', 'class="edge back', 'class="tick"', "float_add"))
    assert re.search(r'<i class="compiled own" [^>]*>größe \(program.py\)</i>', dom)
    assert not re.search(r'(src|href)="[^#]', dom)
    assert set(re.findall(r'href="#(.*?)"', dom)) <= set(re.findall(r' id="(.*?)"', dom))


def test_the_tutorial(tmp_path):
    """Runs its commands. Of the output that it shows, the advice and the program's results must be there."""
    shutil.copytree(harness.ROOT / "examples", tmp_path / "examples")
    env = harness.environment({"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    sessions = re.findall(r"```console\n(.*?)```", (harness.ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    commands = [part.partition("\n") for session in sessions for part in re.split(r"(?m)^\$ ", session)[1:]]
    assert len(commands) >= 5
    for command, _, shown in commands:
        done = subprocess.run(shlex.split(command), cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        for line in re.findall(r"(?m)^ *(line \d+: .*|Try .*|\d+ of \d+.*)$", shown):
            assert line in done.stdout, done.stdout
