"""Whose lines `explain` charges time to, which part of a run it takes, and how it reads programs and their source."""

import ast
import json
import os
import sys

import pytest

import harness
from command import BUSY, explanation, script, uoplift

PANDAS = """\
import sys, time
spent, mark = {}, time.thread_time()
def lap():
    global mark
    spent[sys._getframe(1).f_lineno], mark = time.thread_time() - mark, time.thread_time()
def fee(row): return row["amount"] * 0.02 if row["kind"] == "card" else 0.1
import pandas as pd; lap()
df = pd.DataFrame({"amount": range(60_000), "kind": ["card", "cash"] * 30_000, "shop": list(range(200)) * 300}); lap()
df["fee"] = df.apply(fee, axis=1); lap()
best = df.groupby("shop").apply(pd.DataFrame.nlargest, 2, "amount"); lap()
text = df.to_csv(); lap()
print(spent)
"""


def test_each_line_of_a_pandas_script_gets_the_share_that_its_timer_gives_it(tmp_path):
    result = uoplift("explain", "--json", script(tmp_path, PANDAS), env={"OPENBLAS_NUM_THREADS": "1"})
    explained, spent = json.loads(result.stdout), ast.literal_eval(result.stderr)
    lines = {line["line"]: line for line in explained["lines"]}
    assert {line["module"] for line in lines.values()} == {"program"}
    for number, seconds in spent.items():
        assert lines.get(number, {"total": 0})["total"] == pytest.approx(seconds / sum(spent.values()), abs=0.05)
    # What pandas does for `fee` is charged to `fee`, and the rest of `apply` to the line that calls it.
    # It has one line, since one that got a few samples would be left out of the list.
    assert lines[9]["share"] + lines[6]["share"] == pytest.approx(lines[9]["total"], abs=0.01)
    assert lines[9]["libraries"][0]["name"] == explained["packages"][0]["name"] == "pandas"
    assert explained["packages"][0]["owner"] == "library" and not lines[9]["advice"]


@pytest.fixture
def installed(tmp_path):
    """A folder with the package `shop`, as `pip install --target` leaves it, and its console script."""
    for name in ("lib/shop", "lib/shop-1.dist-info", "bin"):
        (tmp_path / name).mkdir(parents=True)
    script(tmp_path, "shop/base.py,,\n", "lib/shop-1.dist-info/RECORD")
    script(tmp_path, BUSY, "lib/shop/base.py")
    source = f"#!{sys.executable}\nimport sys\nfrom shop.base import work\nprint(sys.argv[1:])\nsys.exit(work())\n"
    script(tmp_path, source, "bin/shopping").chmod(0o755)
    script(tmp_path, "#!/bin/sh\n", "bin/other").chmod(0o755)
    return {"PYTHONPATH": str(tmp_path / "lib"), "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}


def test_time_in_a_library_that_is_inlined_is_charged_to_the_caller(tmp_path, installed):
    script(tmp_path, "def mix(x):\n    return x * x % 7 % 5 % 3 * x % 11 % 13", "lib/shop/mixing.py")
    source = """
        import time, uoplift
        from shop.mixing import mix
        def run(end, total=0):
            while time.thread_time() < end:
                for i in range(20_000):
                    total ^= mix(i)
        while not any(region["runs"] for region in uoplift.stats()["regions"] if region["function"] == "run"):
            run(time.thread_time() + 0.02)
        run(max(0.3, 3 * time.thread_time()))
    """
    explained = explanation(script(tmp_path, source), env=installed)
    line = explained["lines"][0]
    assert (line["line"], line["libraries"][0]["name"]) == (7, "shop") and line["compiled"] > 0.5


def test_a_console_script_is_a_program_and_its_package_can_be_claimed(tmp_path, installed):
    (tmp_path / "shopping").mkdir()
    result = uoplift("explain", "shopping", "--json", cwd=tmp_path, env=installed)
    assert result.stdout.startswith("['--json']\n") and "--own" in result.stdout
    assert " shop.base:8 in spin  total += i % 7" in result.stdout
    line = explanation("--own", "shop", "shopping", env=installed)["lines"][0]
    assert (line["module"], line["owner"]) == ("shop.base", "user")


def test_the_launcher_takes_a_console_script_too_and_other_commands_are_refused(installed):
    for switch in ("1", "0"):
        assert harness.jit("shopping", "x", env=installed | {"UOPLIFT": switch}).stdout == "['x']\n"
    result = uoplift("explain", "other", env=installed)
    assert result.status == 3 and "Python script" in result.stderr


def test_a_window_leaves_out_the_rest_of_the_run(tmp_path):
    """The window is by the clock, so the program keeps to it too, and all its time goes into one line or the other."""
    source = """
        import time
        start = time.monotonic()
        while time.monotonic() < start + 0.15: pass
        while time.process_time() < 0.4 or time.monotonic() < start + 0.3: pass
    """
    path = script(tmp_path, source)
    early = explanation("--for", "0.15", path)
    assert 5 not in {line["line"] for line in early["lines"]} and early["window"] == [0, 0.15]
    late = explanation("--skip", "0.2", path)
    assert late["lines"][0]["line"] == 5 and late["window"] == [0.2, late["seconds"]]
    assert "skipped" in explanation("--skip", "999", "-c", "pass")["remarks"][0]


HOT = "from time import process_time as now; end = now() + 0.1\n\fwhile now() < end: size = len('{}')\n"


@pytest.mark.parametrize(
    ("name", "content", "text", "shown"),
    [
        (b"latin.py", ("# coding: latin-1\n" + HOT.format("größe")).encode("latin-1"), "größe", "latin.py"),
        (b"kanji.py", ("# coding: shift_jis\r\n" + HOT.format("表示")).encode("shift_jis"), "表示", "kanji.py"),
        (b"caf\xe9.py", ("\ufeff\n" + HOT.format("é")).encode(), "é", "caf\\xe9.py"),
    ],
    ids=["latin-1", "shift-jis", "name"],
)
def test_source_is_read_as_python_reads_it(tmp_path, name, content, text, shown):
    path = tmp_path / os.fsdecode(name)
    path.write_bytes(content)
    page = uoplift("report", "-X", "eager", "-X", "include=__main__", "-o", "-", path).stdout
    source = f"while now() &lt; end: size = len(&#39;{text}&#39;)"
    assert f">{shown}:3</a> in &lt;module&gt; <code>{source}</code>" in page
    assert f":3 in &lt;module&gt; | {source}" in page
