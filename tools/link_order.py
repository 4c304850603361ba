"""Write link/order.ld, which makes the linker keep the functions that the JIT runs together.

The kernel maps a library in chunks of 64 kB or more, and the JIT runs a small part of Cranelift that is scattered over
all of them. Gathering that part cuts the memory that the JIT adds to a process. A stale list costs only memory.

Run it with the project's Python after upgrading Rust or Cranelift. It needs valgrind.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORKLOADS = [
    ["examples/nbody.py", "3000"],
    *(
        ["--eager", f"tests/conformance/{name}.py"]
        for name in ["call_shapes", "float_rounding_and_math", "generator_protocol", "int_division_shifts"]
    ),
]
# Which of our own functions run depends on the program, so these modules are kept whole.
OWN_MODULES = ["uops", "analysis", "lattice", "passes", "codegen", "engine", "cpython"]
PREFIX_LENGTH = 24


def functions_run(arguments: list[str]) -> set[str]:
    """The symbols of the library that `python -m uoplift ARGUMENTS` runs."""
    with tempfile.TemporaryDirectory() as scratch:
        profile = Path(scratch, "profile")
        options = ["-q", "--tool=callgrind", "--demangle=no", "--smc-check=all-non-file", "--compress-strings=no"]
        command = ["valgrind", *options, f"--callgrind-out-file={profile}", sys.executable, "-m", "uoplift"]
        subprocess.run([*command, *arguments], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
        return set(re.findall(r"^fn=((?:_ZN|_R|PyInit__native|__jit_)[^'\s]*)", profile.read_text(), re.MULTILINE))


def pattern(symbol: str) -> str:
    """A glob for the symbol's section that outlasts its hash: the start of its path, and the last two names."""
    if not symbol.startswith("_ZN"):
        return symbol.partition(".")[0] + "*"
    names, rest = [], symbol.removeprefix("_ZN")
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        names.append(rest[:end])
        rest = rest[end:]
    path = "".join(names[:-1])
    tail = "".join(names[-3:-1])[-48:]
    return f"_ZN{path}17h*" if len(path) <= PREFIX_LENGTH + len(tail) else f"_ZN{path[:PREFIX_LENGTH]}*{tail}17h*"


def main() -> None:
    start_up = {pattern(symbol) for symbol in functions_run(["-c", "pass"])}
    compiling = {pattern(symbol) for workload in WORKLOADS for symbol in functions_run(workload)}
    own = [f"_ZN7uoplift{len(module)}{module}" for module in OWN_MODULES]
    others = sorted(glob for glob in compiling - start_up if not glob.startswith(tuple(own)))
    groups = [sorted(start_up), others, [f"{prefix}*" for prefix in own]]
    lines = [line for group in groups for line in ["*(", *(f" .text.{glob}" for glob in group), ")"]]
    lines.append("*(.text.unlikely.*)")
    script = ["/* Made by tools/link_order.py. */", "SECTIONS { .text.jit : {", *lines, "} } INSERT BEFORE .text;"]
    (ROOT / "link" / "order.ld").write_text("\n".join(script) + "\n")


if __name__ == "__main__":
    main()
