"""Tracks, line by line, which variables a generated program can see and how often the current line runs."""

import re
from dataclasses import dataclass, field, replace

LOOP_TRIPS = 4
"""How often an inner loop is assumed to go round."""
METHOD_RUNS = 8
"""A method's cost is not known where it is called, so its body is written as if it were already in a loop."""

_DEFINITION = re.compile(r"(?:async )?(def|class) (\w+)")


@dataclass(slots=True)
class Function:
    """A function, or the module. `cost` estimates the lines that one call runs."""

    kind: str
    header: int = -1
    is_async: bool = False
    cost: int = 0
    declarations: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    kind: str
    owner: Function
    cost: int = 0


@dataclass(slots=True)
class Scope:
    """An indented block. What it defines is not used after it, since the block may not have run."""

    indent: int
    function: Function
    variables: list[Variable]
    runs: int = 1
    in_loop: bool = False
    is_class: bool = False
    defines: Variable | None = None


class Source:
    """The lines written so far, and the blocks still open."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.module = Function("module")
        self.scopes = [Scope(-1, self.module, [])]

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    def is_in(self, place: str | None) -> bool:
        """Say whether a rule marked `in=place` may be used here."""
        function = self.scope.function
        match place:
            case "loop":
                return self.scope.in_loop
            case "function":
                return function is not self.module and function.kind != "agen"
            case "generator":
                return function.kind in ("gen", "agen", "pump")
            case "async":
                return function.is_async
        return True

    def make_assignable(self, variable: Variable) -> None:
        function = self.scope.function
        if variable.owner is not function:
            function.declarations[variable.name] = "global" if variable.owner is self.module else "nonlocal"

    def dedent(self, indent: int) -> None:
        """Close the blocks that a line at this indentation would end."""
        while self.scope.indent >= indent:
            closed = self.scopes.pop()
            function = closed.function
            if function is not self.scope.function:
                margin = "\n" + " " * (closed.indent + 4)
                self.lines[function.header] += "".join(
                    f"{margin}{keyword} {name}" for name, keyword in function.declarations.items()
                )
            # A function becomes visible only after its body, so nothing recurses by accident.
            if closed.defines:
                self.scope.variables.append(replace(closed.defines, cost=0 if closed.is_class else function.cost))

    def add(self, indent: int, text: str, binds: dict[str, str]) -> None:
        """Append a line that binds some names, given with their kinds."""
        outer = self.scope
        outer.function.cost += outer.runs
        self.lines.append(" " * indent + text)
        if text.endswith(":"):
            self.scopes.append(self._block(indent, text, binds))
        scope = self.scope
        named = scope.defines.name if scope.defines else None
        scope.variables += [Variable(name, kind, scope.function) for name, kind in binds.items() if name != named]

    def _block(self, indent: int, header: str, binds: dict[str, str]) -> Scope:
        outer = self.scope
        block = Scope(indent, outer.function, outer.variables.copy(), outer.runs, outer.in_loop)
        if definition := _DEFINITION.match(header):
            keyword, name = definition.groups()
            block.defines = Variable(name, binds[name], outer.function) if name in binds else None
            block.in_loop = False
            block.is_class = keyword == "class"
            if not block.is_class:
                block.function = Function(binds.get(name, "fixed"), len(self.lines) - 1, header.startswith("async"))
                block.runs = METHOD_RUNS if outer.is_class else 1
        elif header.startswith(("for ", "while ", "async for ")) and "clock" not in binds.values():
            # The hot loop is left out: `break` there would stop the program from getting hot.
            block.runs *= LOOP_TRIPS
            block.in_loop = True
        return block
