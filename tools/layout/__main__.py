"""Write the layout tables and the opcodes of these releases of CPython to layouts/, from their installed headers.

entries.txt lists what a table holds, and a file for each older series says what differs there. This needs GCC. For
another architecture it needs the cross compiler, but the same headers serve.
"""

import argparse
import json
import platform
import subprocess
from pathlib import Path

from tools import layout
from tools.layout import tables

FOLDER = Path(__file__).resolve().parent


def listings(series: str) -> list[Path]:
    """An overlay also holds for all series before its own."""

    def key(name: str) -> list[int]:
        return [int(part) for part in name.split(".")]

    overlays = sorted(FOLDER.glob("3.*.txt"), key=lambda path: key(path.stem), reverse=True)
    return [FOLDER / "entries.txt", *(path for path in overlays if key(path.stem) >= key(series))]


def add_release(python: str, architecture: str) -> None:
    found = json.loads(subprocess.run([python, "-I", FOLDER / "describe.py"], check=True, capture_output=True).stdout)
    release, opcodes = found["release"], found["opcodes"]
    series = tables.series_of(release)
    is_native = architecture == platform.machine()
    general = [name for name, number, base, _ in opcodes if number == base and not name.startswith("INSTRUMENTED")]
    path = tables.path_for(architecture, series)
    releases = tables.read(path)
    magic = ("PYC_MAGIC", layout.Entry(str(found["magic"])))
    rows = layout.rows(
        listings(series),
        FOLDER / "prelude.h",
        Path(found["include"]),
        others=[(f"op.{name}", layout.Entry(name)) for name in general] + [magic],
        compiler="gcc" if is_native else f"{architecture}-linux-gnu-gcc",
        typed=next(iter(releases.values()), {}),
    )
    tables.write(path, releases | {release: rows})

    header = "# Made by `python -m tools.layout`: each opcode, its number, that of its general form, and its caches.\n"
    (tables.LAYOUTS / "opcodes").mkdir(exist_ok=True)
    text = "".join(" ".join(map(str, row)) + "\n" for row in opcodes)
    (tables.LAYOUTS / "opcodes" / f"{series}.txt").write_text(header + text)
    print(f"wrote {release} to {path}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.layout", description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--architecture", choices=["x86_64", "aarch64"], default=platform.machine())
    arguments = parser.parse_args()
    for python in arguments.pythons:
        add_release(python, arguments.architecture)


if __name__ == "__main__":
    main()
