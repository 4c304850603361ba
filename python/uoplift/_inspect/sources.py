"""Answers the `uoplift` command's questions about source files, which only Python reads as Python does.

Each line of standard input is a question in JSON, and gets one line as its answer. See `src/cli/sources.rs`.
"""

from __future__ import annotations

import ast
import csv
import functools
import json
import os
import re
import sys
import sysconfig
import tokenize
import warnings
from collections.abc import Callable
from pathlib import Path

_LONGEST_OPERAND = 40
_LARGEST_FILE = 16 << 20
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_FROZEN = re.compile(r"<frozen (.*)>")

# The text of each source that is in no file, such as a cell of a notebook.
_given: dict[str, str] = {}


def _path(file: str) -> Path:
    if frozen := _FROZEN.fullmatch(file):
        return Path(sysconfig.get_path("stdlib"), frozen[1].replace(".", "/") + ".py")
    # A journal writes a byte that is not UTF-8 as a null character and two digits.
    return Path(re.sub("\0(..)", lambda byte: chr(0xDC00 + int(byte[1], 16)), file))


def give(file: str, text: str) -> None:
    _given[file] = re.sub("\r\n?", "\n", text)


@functools.cache
def _text(file: str) -> str:
    if file in _given:
        return _given[file]
    try:
        if not _path(file).is_file() or _path(file).stat().st_size > _LARGEST_FILE:
            return ""
        with tokenize.open(_path(file)) as source:
            return source.read()
    except (OSError, SyntaxError, ValueError):
        return ""


def lines(file: str) -> list[str]:
    # Not `splitlines`, which ends a line at a form feed too.
    return _text(file).removesuffix("\n").split("\n") if _text(file) else []


def describe(file: str) -> dict[str, object]:
    """The file's module, and whether it is the user's own, the standard library's or another library's."""
    if file in _given:
        return {"module": "__main__", "owner": "user"}
    if frozen := _FROZEN.fullmatch(file):
        return {"module": frozen[1], "owner": "standard"}
    if file.startswith("<"):
        # Unless it has been typed in, it has been generated, as the methods of a dataclass are.
        return {"module": file, "owner": "user" if file == "<stdin>" else "generated"}
    path = _path(file).absolute()
    for folder in path.parents:
        inner = path.relative_to(folder)
        if folder.name in _LIBRARY_FOLDERS or inner.parts[0] in _installed_in(folder):
            return {"module": _dotted(inner), "owner": "library"}
        if _is_standard_library(folder):
            return {"module": _dotted(inner), "owner": "standard"}
    top = next((folder for folder in path.parents if not os.path.exists(folder / "__init__.py")), path.parent)
    is_library = _is_console_script(file) or Path(__file__).parents[1] in path.parents
    return {"module": _dotted(path.relative_to(top)), "owner": "library" if is_library else "user"}


def _dotted(path: Path) -> str:
    return ".".join([*path.parent.parts, path.name.removesuffix(".py")]).removesuffix(".__init__")


@functools.cache
def _is_standard_library(folder: Path) -> bool:
    return os.path.realpath(folder) == os.path.realpath(sysconfig.get_path("stdlib"))


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The files and folders that an installer has put here, as `pip install --target` does."""
    names: set[str] = set()
    try:
        for record in folder.glob("*.dist-info/RECORD"):
            with open(record, encoding="utf-8", newline="") as file:
                names.update(row[0].partition("/")[0] for row in csv.reader(file) if row)
    except (OSError, ValueError, csv.Error):
        pass
    return names


def _is_console_script(file: str) -> bool:
    """Whether it is what an installer writes to start an entry point."""
    return (
        not file.endswith(".py") and len(lines(file)) < 15 and bool(re.search(r"sys\.exit\([\w.]+\(\)\)", _text(file)))
    )


@functools.cache
def _expressions(file: str) -> dict[tuple[object, ...], list[ast.expr | ast.AugAssign]]:
    """The nodes of a file by where they end, which is what an instruction and its expression always share."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_text(file))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    found: dict[tuple[object, ...], list[ast.expr | ast.AugAssign]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.AugAssign):
            found.setdefault((node.end_lineno, node.end_col_offset), []).append(node)
    return found


def operands(file: str, instruction: str, span: list[int]) -> list[str]:
    """The text of an instruction's expression, and then of each of its operands. It is empty if that is not known."""
    line, column, *end = span
    nodes = sorted(_expressions(file).get(tuple(end), []), key=lambda it: (it.lineno, it.col_offset) != (line, column))
    parts = next(([node, *parts] for node in nodes if (parts := _parts(instruction, node))), [])
    try:
        texts = [ast.unparse(part) for part in parts]
    except (RecursionError, ValueError):
        return []
    return [text if len(text) <= _LONGEST_OPERAND else text[:_LONGEST_OPERAND] + "..." for text in texts]


def _parts(instruction: str, node: ast.AST) -> list[ast.expr]:
    match instruction, node:
        case "BINARY_OP", ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            return [left, right]
        case "BINARY_OP" | "STORE_SUBSCR", ast.Subscript(value=container, slice=key):
            return [container, key]
        case "COMPARE_OP" | "CONTAINS_OP", ast.Compare(left=left, comparators=[right]):
            return [left, right]
        case "LOAD_ATTR" | "STORE_ATTR", ast.Attribute(value=owner):
            return [owner]
        case "UNARY_NEGATIVE", ast.UnaryOp(operand=operand):
            return [operand]
        case "CALL", ast.Call(func=callee):
            return [callee]
        case "FOR_ITER", ast.expr():
            return [node]
    return []


def main() -> None:
    questions: dict[str, Callable[..., object]] = {
        "give": give,
        "lines": lines,
        "describe": describe,
        "operands": operands,
    }
    for question in sys.stdin.buffer:
        name, *arguments = json.loads(question)
        answer = json.dumps(questions[name](*arguments), ensure_ascii=False)
        # A byte of a name that is not UTF-8 is shown as an escape, whose backslash JSON needs doubled.
        answer = re.sub("[\udc80-\udcff]", lambda byte: f"\\\\x{ord(byte[0]) & 0xFF:02x}", answer)
        sys.stdout.buffer.write(answer.encode(errors="replace") + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
