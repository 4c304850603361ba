"""Link the extension module again, with the functions that the JIT runs next to each other.

The kernel maps a library in chunks of 64 kB or more, and the JIT runs a small part of Cranelift that is scattered over
all of them. Gathering that part lowers the resident memory of every process that compiles something. The order comes
from running programs on the very build that is linked, so it is never stale and is not kept.

A build runs this if `ORDER_FUNCTIONS=1`, which `scripts/dist` and `scripts/bench` set. It needs x86-64, LLD and
`ptrace`, and without them it leaves the order as it is.
"""

import argparse
import collections
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.functions_run import CannotTrace, functions_run, offsets

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ["examples/*.py", "tests/conformance/*.py", "tests/uops/*.py"]
# Short programs must reach the compiler too, but not the verifiers that `--eager` would bring in.
HASTY = ["--payback=1", "--compile-share=100", "--loop-threshold=8", "--call-threshold=8"]


def hottest_first(library: Path, scratch: Path) -> list[str]:
    """The symbols that run at start-up or in a fork, then the others by the number of programs that run them."""
    package = shutil.copytree(ROOT / "python" / "uoplift", scratch / "uoplift", ignore=shutil.ignore_patterns("bin"))
    installed = Path(shutil.copy(library, package / "_native.abi3.so"))
    programs = [path for pattern in PROGRAMS for path in sorted(ROOT.glob(pattern))]
    start_up = functions_run(installed, ["-c", "pass"])
    uses = collections.Counter(symbol for path in programs for symbol in functions_run(installed, [*HASTY, str(path)]))
    if not any("regalloc" in symbol for symbol in uses):
        sys.exit("No program reached the compiler, so the JIT does not work in this build.")
    # A forked child has to map each chunk anew. It cannot be traced, so what it runs is found by name.
    first = start_up | {name for names in offsets(installed).values() for name in names if "fork" in name}
    return sorted({*first, *uses}, key=lambda symbol: (symbol not in first, -uses[symbol], symbol))


def link(library: Path, order: Path, output: Path) -> None:
    """Cargo would compile the crate again for a new linker flag. An empty crate that takes in the rlib only links."""
    rlib, dependencies = library.with_suffix(".rlib"), library.parent / "deps"
    command = ["rustc", "-", "-O", "--crate-type=cdylib", "--crate-name=ordered", "-Cstrip=debuginfo", f"-o{output}"]
    command += [f"--extern=uoplift={rlib}", f"-Ldependency={dependencies}"]
    command += [f"-Clink-arg=-Wl,--symbol-ordering-file={order},--no-warn-symbol-ordering"]
    subprocess.run(command, input=b"extern crate uoplift;", check=True)


def reorder(library: Path, scratch: Path) -> Path:
    if platform.machine() != "x86_64" or b"Linker: LLD" not in library.read_bytes():
        raise CannotTrace("this is not a build for x86-64 by LLD")
    order, output = scratch / "order.txt", scratch / library.name
    order.write_text("\n".join(hottest_first(library, scratch)))
    link(library, order, output)
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the libuoplift.so that Cargo has just built, beside its rlib")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            library = reorder(arguments.library, Path(scratch))
        except CannotTrace as error:
            print(f"The functions stay in the linker's order: {error}.", file=sys.stderr)
            library = arguments.library
        arguments.output.unlink(missing_ok=True)  # A running process may have it mapped.
        shutil.copy(library, arguments.output)


if __name__ == "__main__":
    main()
