"""Write the layout table of the running CPython to layouts/, from its installed headers.

A row is a name and a number. For a member of a struct, the number is its offset, and its C type follows.
Run it with the interpreter to be supported: `python3.15 tools/layout.py`. It needs a C compiler.
tools/layout_entries.txt lists what the table holds.
"""

import opcode
import os
import platform
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

TOOLS = Path(__file__).resolve().parent

Entry = tuple[str, str, str]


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
    "traverseproc",
    "richcmpfunc",
    "_Py_iteritemfunc",
    "intrinsic_func1",
    "intrinsic_func2",
]


def lines(listing: Path) -> list[str]:
    return [line.partition("#")[0].strip() for line in listing.read_text().splitlines()]


def entries(listing: Path) -> Iterator[Entry]:
    """Each name in the table, with the C expressions for its value and, if it is a member, the name of its type."""
    for line in lines(listing):
        if " = " in line:
            name, _, expression = line.partition(" = ")
            yield name, expression, '""'
        elif ":" in line:
            struct, _, members = line.partition(":")
            for member in members.split():
                if member == "sizeof":
                    yield f"sizeof.{struct}", f"sizeof({struct})", '""'
                else:
                    yield f"{struct}.{member}", f"offsetof({struct}, {member})", f"TYPE_NAME((({struct} *)0)->{member})"
        else:
            yield from ((name, name, '""') for name in line.split())


def opcodes() -> Iterator[Entry]:
    for name, number in opcode.opmap.items():
        if number < 256 and not name.startswith("INSTRUMENTED"):
            yield f"op.{name}", name, '""'


def type_name_macro(listing: Path) -> str:
    """Defines TYPE_NAME(member). Any other pointer is `*void`, and anything else `void`."""
    structs = sorted({line.partition(":")[0] for line in lines(listing) if ":" in line})
    bases = NUMBERS | {name: name for name in [*structs, *OTHERS]}
    forms = {"{}": "{}", "{} *": "*{}", "const {} *": "*{}", "{} **": "**{}", "{} []": "[]{}", "{} *[]": "[]*{}"}
    names = {c.format(base): ours.format(name) for base, name in bases.items() for c, ours in forms.items()}
    names |= {name: f"fn:{name}" for name in FUNCTIONS}
    tests = "".join(f'__builtin_types_compatible_p(__typeof__(m), {c}) ? " {name}" : ' for c, name in names.items())
    is_pointer = "__builtin_types_compatible_p(__typeof__(m), __typeof__(0, m)) && __builtin_classify_type(m) == 5"
    return f'#define TYPE_NAME(m) ({tests}{is_pointer} ? " *void" : " void")\n'


def rows(listing: Path, prelude: Path, others: Iterable[Entry] = (), headers: Iterable[Path] = ()) -> str:
    """Compiles and runs a program that prints the entries."""
    wanted = [*entries(listing), *others]
    prints = "".join(f'printf("{name} %lld%s\\n", (long long)({value}), {kind});\n' for name, value, kind in wanted)
    include = Path(sysconfig.get_path("include"))
    folders = [*headers, include, include / "internal", include / "internal" / "mimalloc"]
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(scratch, "layout.c"), Path(scratch, "layout")
        source.write_text(f'#include "{prelude}"\n{type_name_macro(listing)}int main(void) {{\n{prints}}}\n')
        flags = [f"-I{folder}" for folder in folders]
        subprocess.run([os.environ.get("CC", "cc"), "-O1", *flags, source, "-o", program], check=True)
        printed = subprocess.run([program], check=True, capture_output=True, text=True).stdout.splitlines()
    return "".join(f"{row}\n" for row in sorted(set(printed)))


def table() -> str:
    header = f"# Made by tools/layout.py from the headers of CPython {platform.python_version()}.\n"
    return header + rows(TOOLS / "layout_entries.txt", TOOLS / "layout_prelude.h", opcodes())


def main() -> None:
    path = TOOLS.parent / "layouts" / f"{platform.python_version()}.txt"
    path.write_text(table())
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
