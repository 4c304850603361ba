"""Makes a failing program small, by trying edits of its syntax tree and keeping those after which it still fails."""

import ast
import time
from collections.abc import Callable, Iterator

type Block = list[ast.stmt]

_BLOCK_FIELDS = ("body", "orelse", "finalbody")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def shrink(source: str, still_fails: Callable[[str], bool], seconds: float) -> str:
    """The smallest variant found in the time. `still_fails` only ever gets programs that compile."""
    shrinker = _Shrinker(source, still_fails, time.monotonic() + seconds)
    while True:
        before = shrinker.best
        shrinker.drop_unused_definitions()
        shrinker.drop_statements()
        shrinker.unwrap_blocks()
        if shrinker.best == before:
            shrinker.simplify_expressions()
        if shrinker.best == before:
            return shrinker.best


class _Shrinker:
    def __init__(self, source: str, still_fails: Callable[[str], bool], deadline: float) -> None:
        self.tree = ast.parse(source)
        self.best = source
        self.still_fails = still_fails
        self.deadline = deadline
        self.tried: set[str] = set()

    def accepts(self) -> bool:
        """Whether the tree as it is now still fails."""
        if time.monotonic() > self.deadline:
            return False
        source = ast.unparse(self.tree) + "\n"
        if source in self.tried:
            return False
        self.tried.add(source)
        try:
            if not self.still_fails(source):
                return False
        except SyntaxError:
            return False
        self.best = source
        return True

    def try_block(self, block: Block, replacement: Block) -> bool:
        saved = block[:]
        block[:] = replacement or [ast.Pass()]
        if self.accepts():
            return True
        block[:] = saved
        return False

    def blocks(self, node: ast.AST) -> Iterator[Block]:
        """Outer blocks first. A block's children are listed only after the caller has edited it."""
        for name in _BLOCK_FIELDS:
            if isinstance(block := getattr(node, name, None), list) and block:
                yield block
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from self.blocks(child)

    def drop_unused_definitions(self) -> None:
        """Removes most of the prelude in a few runs."""
        while True:
            used = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
            kept = [node for node in self.tree.body if not isinstance(node, _DEFINITIONS) or node.name in used]
            if len(kept) == len(self.tree.body) or not self.try_block(self.tree.body, kept):
                return

    def drop_statements(self) -> None:
        for block in self.blocks(self.tree):
            for size in (4, 1):
                # Backwards, so that a use goes before its definition.
                for start in reversed(range(0, len(block), size)):
                    self.try_block(block, block[:start] + block[start + size :])

    def unwrap_blocks(self) -> None:
        for block in self.blocks(self.tree):
            for index in reversed(range(len(block))):
                if not isinstance(block[index], _DEFINITIONS):
                    inner = (getattr(block[index], name, None) for name in _BLOCK_FIELDS)
                    any(self.try_block(block, block[:index] + body + block[index + 1 :]) for body in inner if body)

    def simplify_expressions(self, node: ast.AST | None = None) -> None:
        node = node or self.tree
        for name, value in ast.iter_fields(node):
            if isinstance(value, list):
                for index in range(len(value)):
                    self.simplify(value[index], lambda new, items=value, at=index: items.__setitem__(at, new))
            else:
                self.simplify(value, lambda new, field=name: setattr(node, field, new))
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.JoinedStr | ast.pattern) and type(child).__name__ != "TemplateStr":
                self.simplify_expressions(child)

    def simplify(self, node: object, put: Callable[..., None]) -> None:
        """Tries a constant, and each operand, in the place of an expression."""
        if not isinstance(node, ast.expr) or isinstance(node, ast.Constant | ast.Name | ast.Starred | ast.Slice):
            return
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return
        for candidate in (ast.Constant(1), *(c for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr))):
            put(candidate)
            if self.accepts():
                return
        put(node)
