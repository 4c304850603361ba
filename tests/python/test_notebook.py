"""`%load_ext uoplift` and `%%explain`, in a real Jupyter kernel."""

import re
import sys

import pytest
from jupyter_client.manager import KernelManager

import harness
from command import BUSY


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a cell, and gives all that it shows."""
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(transport="ipc", connection_file=str(folder / "kernel.json"), ip=str(folder / "ipc"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=folder, env=harness.environment({"IPYTHONDIR": str(folder), "TMPDIR": str(folder)}))
    client = manager.client()
    client.start_channels()

    def run(cell):
        shown = []

        def collect(message):
            content = message["content"]
            shown.extend(
                [content.get("text", ""), content.get("data", {}).get("text/plain", ""), content.get("ename", "")]
            )

        client.execute_interactive(cell, output_hook=collect, timeout=harness.TIMEOUT)
        return "".join(shown)

    try:
        client.wait_for_ready(harness.TIMEOUT)
        assert run("%load_ext uoplift") == ""
        run(BUSY.strip())
        yield run
        assert not list(folder.glob("uoplift-*"))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_cell_is_explained_by_the_names_of_cells(run):
    # The second time, the function has been compiled before.
    for _ in range(2):
        shown = run("%%explain --top 5\n\nanswer = work() or 6\nanswer * 7")
        assert re.match(r"In\[\d+\] ran for .* in compiled code \([1-9]", shown), shown
        assert re.search(r"(\d\d|100)% +\d+%  In\[2\]:7 in spin  total \+= i % 7", shown), shown
        assert shown.endswith("42") and "ipykernel_" not in shown
    assert run("answer, runs(uoplift.stats()) > 0") == "(6, True)"


def test_the_cells_own_lines_and_its_workers(run):
    cell = """%%explain
import multiprocessing, warnings
with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(work, [0])
end = time.thread_time() + 0.1
while time.thread_time() < end: sum(i for i in range(10_000))"""
    shown = run(cell)
    name = shown.partition(" ")[0]
    assert f"{name}:6 in " in shown and re.search(r"forked by \d+, hottest at In\[2\]:7 in spin", shown), shown


def test_mistakes_and_exceptions(run):
    assert "--tpo" in run("%%explain --tpo 3\nhas_started = True") and "NameError" in run("has_started")
    shown = run("%%explain\n1 / 0")
    assert "ran for" in shown and "ZeroDivisionError" in shown
