"""Write the layout table of the running CPython to layouts/, from its installed headers.

Run it with the interpreter to be supported: `python3.15 tools/layout.py`. It needs a C compiler.
tools/layout_entries.txt lists what the table holds.
"""

import opcode
import os
import platform
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

TOOLS = Path(__file__).resolve().parent


def entries() -> Iterator[tuple[str, str]]:
    """Each name in the table, with the C expression for its value."""
    for line in (TOOLS / "layout_entries.txt").read_text().splitlines():
        line = line.partition("#")[0].strip()
        if " = " in line:
            name, _, expression = line.partition(" = ")
            yield name, expression
        elif ":" in line:
            struct, _, members = line.partition(":")
            yield f"sizeof.{struct}", f"sizeof({struct})"
            for member in members.split():
                yield f"{struct}.{member}", f"offsetof({struct}, {member})"
        else:
            yield from ((name, name) for name in line.split())
    for name, number in opcode.opmap.items():
        if number < 256:
            yield f"op.{name}", name


def table() -> str:
    prints = "".join(f'printf("{name} %lld\\n", (long long)({value}));\n' for name, value in entries())
    include = Path(sysconfig.get_path("include"))
    folders = [TOOLS, include, include / "internal", include / "internal" / "mimalloc"]
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "layout.c"), Path(scratch, "layout")
        source.write_text(f'#include "layout_prelude.h"\nint main(void) {{\n{prints}}}\n')
        flags = [f"-I{folder}" for folder in folders]
        subprocess.run([os.environ.get("CC", "cc"), "-O1", *flags, source, "-o", program], check=True)
        lines = subprocess.run([program], check=True, capture_output=True, text=True).stdout.splitlines()
    header = f"# Made by tools/layout.py from the headers of CPython {platform.python_version()}.\n"
    return header + "".join(f"{line}\n" for line in sorted(set(lines)))


def main() -> None:
    path = TOOLS.parent / "layouts" / f"{platform.python_version()}.txt"
    path.write_text(table())
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
