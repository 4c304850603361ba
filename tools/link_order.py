"""Write link/order.ld, which makes the linker keep the functions that the JIT runs together.

The kernel maps a library in chunks of 64 kB or more, and the JIT runs a small part of Cranelift that is scattered over
all of them. Gathering that part cuts the memory that the JIT adds to a process. A stale list costs only memory.

Run `.python/bin/python -m tools.link_order` on x86-64, after `scripts/build`, whenever Rust or Cranelift is upgraded.
"""

import collections
import re
from pathlib import Path

from tools.functions_run import functions_run

ROOT = Path(__file__).resolve().parent.parent
LIBRARY = ROOT / "python" / "uoplift" / "_native.abi3.so"
PROGRAMS = ["examples/*.py", "benches/scripts/*.py", "tests/conformance/*.py", "tests/uops/*.py"]
# Short programs must reach the compiler too, but not the verifiers that `--eager` would bring in.
HASTY = ["--payback=1", "--compile-share=100", "--loop-threshold=8", "--call-threshold=8"]
OWN_MODULES = ["uops", "analysis", "lattice", "passes", "codegen", "engine", "cpython", "arena"]
PREFIX_LENGTH = 24
# What the loader runs, and the stubs through which the library calls others.
ALWAYS_RUN = "*(.plt .iplt) *crt*.o(.text) *(.text.*ARGV_INIT_ARRAY*)"
# A forked child has to map each chunk anew, so what even the shortest one runs shares the first.
AFTER_FORK = [
    "_ZN7uoplift7cpython6worker4fork*",
    "_ZN7uoplift7cpython6worker6arrive*",
    "_ZN7uoplift7cpython3jit5entry6arrive*",
    "_ZN7uoplift7cpython3jit5entry12site_reached*",
    "_ZN7uoplift7cpython3jit6region10after_exit*",
    "_ZN7uoplift7cpython3jit8crossing*",
    "_ZN7uoplift7cpython7runtime4exit*",
    "_ZN7uoplift7cpython7runtime4free*",
    "_ZN7uoplift7cpython7runtime6boxing*",
]


def path_of(symbol: str) -> list[str]:
    """The names in a symbol of Rust's legacy form, each with its length, and without the hash."""
    names, rest = [], symbol.removeprefix("_ZN")
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        names.append(rest[:end])
        rest = rest[end:]
    return names[:-1]


def any_instance(symbol: str) -> str:
    """A glob that outlasts the symbol's hash: the start of its path, and the last two names."""
    if not symbol.startswith("_ZN"):
        return symbol.partition(".")[0] + "*"
    path, tail = "".join(path_of(symbol)), "".join(path_of(symbol)[-2:])[-48:]
    return f"_ZN{path}17h*" if len(path) <= PREFIX_LENGTH + len(tail) else f"_ZN{path[:PREFIX_LENGTH]}*{tail}17h*"


def this_instance(symbol: str) -> str:
    """A glob for one instance of a generic function. It holds for one toolchain, and our own change too often."""
    digest = re.search(r"17h[0-9a-f]{8}", symbol)
    return f"{symbol[:12]}*{digest[0]}*" if digest and "uoplift" not in symbol else any_instance(symbol)


def main() -> None:
    programs = [path for pattern in PROGRAMS for path in sorted(ROOT.glob(pattern))]
    runs = [functions_run(LIBRARY, [*HASTY, str(program)]) for program in programs]
    uses = collections.Counter(symbol for run in runs for symbol in run)
    start_up = functions_run(LIBRARY, ["-c", "pass"])
    # The more programs run a function, the nearer the front it goes. Each is placed by the first glob that it matches.
    tiers = [start_up, *({symbol for symbol in uses if uses[symbol] >= least} for least in (len(runs) // 2, 8, 3, 1))]
    groups = [set(AFTER_FORK), *({this_instance(symbol) for symbol in tier} for tier in tiers)]
    # These are for a list gone stale.
    groups += [{f"_ZN7uoplift{len(name)}{name}*" for name in OWN_MODULES}, {any_instance(symbol) for symbol in uses}]
    lines, placed = [ALWAYS_RUN], set[str]()
    for group in groups:
        # The first star is for `.text.unlikely`: some of what Rust takes to be cold always runs.
        lines += ["*(", *(f" .text*.{glob}" for glob in sorted(group - placed)), ")"]
        placed |= group
    script = ["/* Made by tools/link_order.py. */", "SECTIONS { .text.jit : {", *lines, "} } INSERT BEFORE .text;"]
    (ROOT / "link" / "order.ld").write_text("\n".join(script) + "\n")


if __name__ == "__main__":
    main()
