"""Reads offsets and constants from C headers, by compiling them to assembly. No program is run, so any target will do.

A row is a name and a number. For a member of a struct, the number is its offset, and its C type follows.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

# The C types that a member can have, besides the listed structs, each with its name in the table.
NUMBERS = {
    "char": "u8",
    "_Bool": "u8",
    "double": "f64",
    **{f"{sign}int{bits}_t": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
OTHERS = ["_PyStackRef", "_Py_CODEUNIT"]
FUNCTIONS = [
    "destructor",
    "unaryfunc",
    "binaryfunc",
    "objobjargproc",
    "sendfunc",
    "traverseproc",
    "richcmpfunc",
    "_Py_iteritemfunc",
    "intrinsic_func1",
    "intrinsic_func2",
]
# The line of the generated source on which the first entry stands.
FIRST_LINE = 100_000

# What follows each name in a table.
Rows = dict[str, str]


@dataclass(frozen=True)
class Entry:
    """C expressions for a row's value and, if it is a member, for that member."""

    value: str
    member: str | None = None


def lines(listing: Path) -> list[str]:
    return [line.partition("#")[0].strip() for line in listing.read_text().splitlines()]


def parse_entries(line: str) -> Iterator[tuple[str, Entry]]:
    if " = " in line:
        name, _, expression = line.partition(" = ")
        yield name, Entry(expression)
    elif ":" in line:
        struct, _, members = line.partition(":")
        for member in members.split():
            if member == "sizeof":
                yield f"sizeof.{struct}", Entry(f"sizeof({struct})")
            else:
                yield f"{struct}.{member}", Entry(f"offsetof({struct}, {member})", f"(({struct} *)0)->{member}")
    else:
        yield from ((name, Entry(name)) for name in line.split())


def read_entries(listings: Iterable[Path]) -> dict[str, Entry]:
    """Each listing replaces and removes entries of those before it."""
    entries: dict[str, Entry] = {}
    for line in (line for listing in listings for line in lines(listing)):
        if line.startswith("without "):
            prefixes = tuple(line.split()[1:])
            entries = {name: entry for name, entry in entries.items() if not name.startswith(prefixes)}
        else:
            entries |= parse_entries(line)
    return entries


def type_names(listing: Path) -> dict[str, str]:
    """The C types that a member can have, and their names in a table."""
    structs = sorted({line.partition(":")[0] for line in lines(listing) if ":" in line and " = " not in line})
    bases = NUMBERS | {name: name for name in [*structs, *OTHERS]}
    forms = {"{}": "{}", "{} *": "*{}", "const {} *": "*{}", "{} **": "**{}", "{} []": "[]{}", "{} *[]": "[]*{}"}
    names = {c.format(base): ours.format(name) for base, name in bases.items() for c, ours in forms.items()}
    return names | {name: f"fn:{name}" for name in FUNCTIONS}


def source(prelude: Path, types: Sequence[str], entries: dict[str, Entry]) -> str:
    """TYPE gives a position in `types`, or after them one for any other pointer and one for anything else."""
    choices = "".join(f"__typeof__({c}) *: {at}, " for at, c in enumerate(types))
    is_pointer = "__builtin_types_compatible_p(__typeof__(m), __typeof__(0, m)) && __builtin_classify_type(m) == 5"
    macro = f"#define TYPE(m) _Generic((__typeof__(m) *)0, {choices}default: {len(types)} + !({is_pointer}))"
    functions = (
        f'void row_{at}(void) {{ __asm__ volatile("\\nROW {name} %0 %1" :: "n"((long long)({entry.value})), '
        f'"n"({f"TYPE({entry.member})" if entry.member else -1})); }}'
        for at, (name, entry) in enumerate(entries.items())
    )
    return "\n".join([f'#include "{prelude}"', macro, f"#line {FIRST_LINE}", *functions, ""])


def rows(
    listings: Sequence[Path],
    prelude: Path,
    include: Path,
    others: Iterable[tuple[str, Entry]] = (),
    headers: Iterable[Path] = (),
    compiler: str = os.environ.get("CC", "cc"),
    typed: Rows | None = None,
) -> Rows:
    """Leaves out the entries that the headers lack. `include` is CPython's folder of headers.

    Finding types is slow, so those in `typed`, which is for another patch release, are kept.
    """
    known = {name: row[row.index(" ") :] for name, row in (typed or {}).items() if " " in row}
    entries, types = read_entries(listings) | dict(others), type_names(listings[0])
    folders = [*headers, include, include / "internal", include / "internal" / "mimalloc"]
    command = [compiler, "-O1", "-ftrack-macro-expansion=0", *(f"-I{folder}" for folder in folders), "-xc", "-"]

    def compile_entries(wanted: dict[str, Entry], *flags: str) -> subprocess.CompletedProcess[str]:
        text = source(prelude, list(types), wanted)
        return subprocess.run([*command, *flags], input=text, capture_output=True, text=True)

    # Types are left out of the first attempt, so that a mistake in one is reported.
    values = {name: Entry(entry.value) for name, entry in entries.items()}
    errors = re.findall(r"^<stdin>:(\d+):\d+: error", compile_entries(values, "-fsyntax-only").stderr, re.MULTILINE)
    lacking = {int(line) - FIRST_LINE for line in errors}
    entries |= {name: values[name] for name in known.keys() & entries.keys()}
    present = {name: entry for at, (name, entry) in enumerate(entries.items()) if at not in lacking}
    assembly = compile_entries(present, "-fmax-errors=1", "-S", "-o", "-")
    if assembly.returncode:
        raise SystemExit(assembly.stderr)
    suffixes = [*(f" {name}" for name in types.values()), " *void", " void", ""]
    found = re.findall(r"^ROW (\S+) [$#]?(-?\d+) [$#]?(-?\d+)", assembly.stdout, re.MULTILINE)
    return {name: value + known.get(name, suffixes[int(kind)]) for name, value, kind in sorted(found)}
