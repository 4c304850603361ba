"""Starts the native observer, and adds what only Python can tell: entry states, and the text of operands."""

from __future__ import annotations

import ast
import atexit
import functools
import json
import os
import sys
import types
from collections.abc import Callable
from typing import Any

from uoplift import _jit, _launcher
from uoplift._inspect.terms import Entry

_LONGEST_OPERAND = 40


def main() -> None:
    purpose, folder, *words = sys.argv[1:]
    command = words[words.index("-c") + 1 :][:1] if "-c" in words else []
    capture = _state_writer() if purpose == "States" else None
    # The JIT registers its own handler later, so it has stopped when this one runs.
    atexit.register(_write_journal, folder, "".join(command))
    _launcher.launch(words, flags=[], starting=lambda: _jit.load().observe(folder, capture, purpose == "Profile"))


def _state_writer() -> Callable[[str, Entry, list[types.CodeType]], None]:
    from uoplift._inspect.capture import Capture

    def write(path: str, entry: Entry, codes: list[types.CodeType]) -> None:
        try:
            _write(path, Capture(codes).state(entry))
        except Exception as error:
            _jit.say(f"a region of {codes[0].co_qualname} gets no entry state: {error!r}")

    return write


def _write(path: str, content: object) -> None:
    with open(path + ".draft", "w", encoding="utf-8") as file:
        file.writelines(json.JSONEncoder().iterencode(content, _one_shot=True))
    os.replace(path + ".draft", path)


def _write_journal(folder: str, command: str) -> None:
    text = _jit.load().finish_observing()
    if text is not None:
        journal = json.loads(text)
        sampled = {line["file"] for line, _ in journal["lines"]}
        for site in journal["sites"]:
            if site["at"]["file"] in sampled:
                site["operands"] = _operands(site, command)
        _write(os.path.join(folder, "journal.json"), journal)


@functools.cache
def _expressions(path: str, command: str) -> dict[tuple[object, ...], list[ast.AST]]:
    """The nodes of a file by where they end, which is what an instruction and its expression always share."""
    try:
        if path == "<string>":
            tree = ast.parse(command)
        else:
            with open(path, "rb") as file:
                tree = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return {}
    found: dict[tuple[object, ...], list[ast.AST]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.expr | ast.AugAssign):
            found.setdefault((node.end_lineno, node.end_col_offset), []).append(node)
    return found


def _operands(site: dict[str, Any], command: str) -> list[str]:
    line, column, *end = site["span"]
    nodes: list[Any] = _expressions(site["at"]["file"], command).get(tuple(end), [])
    nodes = sorted(nodes, key=lambda node: (node.lineno, node.col_offset) != (line, column))
    parts = next(filter(None, (_parts(site["instruction"], node) for node in nodes)), [])
    texts = [ast.unparse(part) for part in parts]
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
        case "CALL" | "CALL_KW", ast.Call(func=callee):
            return [callee]
        case "FOR_ITER", ast.expr():
            return [node]
    return []
