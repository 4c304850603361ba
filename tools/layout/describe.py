"""Prints what `tools.layout` needs to know of the interpreter that runs this file."""

import importlib.util
import json
import opcode
import platform
import sysconfig
from typing import Any

private: Any = opcode
numbers = {name: number for name, number in (opcode.opmap | private._specialized_opmap).items() if number < 256}
bases = {special: base for base, family in private._specializations.items() for special in family}
opcodes = []
for name, number in sorted(numbers.items(), key=lambda item: item[1]):
    base = bases.get(name, name.removeprefix("INSTRUMENTED_"))
    # A tool's LINE and INSTRUCTION can stand in for anything.
    opcodes.append([name, number, numbers.get(base, number), private._inline_cache_entries.get(base, 0)])
found = {"release": platform.python_version(), "include": sysconfig.get_path("include"), "opcodes": opcodes}
print(json.dumps(found | {"magic": int.from_bytes(importlib.util.MAGIC_NUMBER, "little")}))
