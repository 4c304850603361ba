"""The walkthrough shows real output, which `UPDATE_EXPECT=1` refreshes, and the manual's links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import harness

WALKTHROUGH = harness.ROOT / "docs" / "walkthrough.md"
SESSION = re.compile(r"(?ms)(?<=^```console\n).*?(?=^```$)")
FENCED = re.compile(r"(?ms)^```.*?^```$")


def output_of(command: str, folder: Path) -> str:
    env = harness.environment({"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=harness.TIMEOUT,
    )
    assert done.returncode == 0 and done.stdout, f"`{command}` failed or selects nothing: {done.stderr}"
    # A code object's version depends on how many were made before it, and the padding after it on its digits.
    traces = "".join(path.read_text() for path in folder.glob("*/*.trace"))
    output = done.stdout
    for version in re.findall(r"code_version = (\d+)", traces):
        output = re.sub(rf", {version}(,.*?\]) +", r", VERSION\1 ", output)
    return output


def test_the_walkthrough_shows_real_output(tmp_path: Path) -> None:
    shutil.copy(harness.ROOT / "examples" / "fares.py", tmp_path)

    def rerun(session: re.Match[str]) -> str:
        commands = re.findall(r"(?m)^\$ (.*)$", session[0])
        return "".join(f"$ {command}\n{output_of(command, tmp_path)}" for command in commands)

    fresh = SESSION.sub(rerun, WALKTHROUGH.read_text())
    if os.environ.get("UPDATE_EXPECT"):
        WALKTHROUGH.write_text(fresh)
    assert WALKTHROUGH.read_text() == fresh, "run this test with UPDATE_EXPECT=1, and check the page's text"

    # A refresh must not leave the text telling a story that the output no longer shows.
    first, second = (next(tmp_path.glob(f"{name}/*.trace")).read_text() for name in ("first", "second"))
    assert "\nruns 100\n" in first and "left path_not_compiled 99" in first
    assert "left path_not_compiled 99" not in second and "| return 300" in second
    named = set(re.findall(r"`([bersv]\d+)`", FENCED.sub("", fresh)))
    shown = set(re.findall(r"\w+", "".join(SESSION.findall(fresh))))
    assert named and named - shown <= {"b0"}


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)$", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere() -> None:
    pages = [page for folder in (".", "docs", "benches") for page in (harness.ROOT / folder).glob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([^():\s]+)\)", re.sub(r"`.*?`", "", FENCED.sub("", page.read_text())))
    ]

    def is_broken(page: Path, link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        return not target.exists() or (anchor != "" and anchor not in anchors(target))

    assert links
    assert [f"{page.name}: {link}" for page, link in links if is_broken(page, link)] == []
