"""Writes a program from a seed by expanding the grammar.

Programs are typed loosely, so that most statements succeed, and bounded in time and size by construction: a call is
written only where its estimated cost fits, and whatever could grow on every iteration is cut down before it is stored.
"""

import random
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import accumulate

from tools.difftest.modes import Mode
from tools.difftest.rules import FEATURES, LIBRARIES, Rule, rules_for
from tools.difftest.scopes import LOOP_TRIPS, Source, Variable

MAX_CALL_COST = 120
MAX_NESTING = 6
"""Blocks that may be open where a statement opens another at random."""
ATTEMPTS = 12
WIDTHS = (5, 5, 20, 20, 40, 70, 70, 120)
"""How often the lines marked `# each` are repeated."""
WIDE_SHARE = 0.25
"""A wide program takes as long as twenty others, so unless it is asked for, only this share of them stay wide."""
WORKLOAD = Mode("cost", rounds=20_000, brief=True)
"""A workload is told its rounds when it runs. These only time its changes."""

# The runner supplies `plan_laps`. Without it, the program still runs.
_PLAN = 'laps = globals().get("plan_laps", lambda a, b: lambda: [a] * 200 + [b])(range({0}), range({0}, {1}))'

_EACH = re.compile(r"(?:^.*  # each\n)+", re.MULTILINE)
_CHOICE = re.compile(r"`([^`]*)`")
_VARIABLE = re.compile(r"\?([+=.^]?)([a-z]+)(\d?)")
_BOUND_INSIDE = re.compile(r"(?:lambda|(?<!^async) for) \?\+([a-z]+\d?)")
_HOLE = re.compile(r"\$(\+?)(!?)([a-z]+)")
_STATEMENTS = re.compile(r"\$(\*?)([A-Z]\w*)(?:\{(\d+),(\d+)\})?")
_MULTIPLIES = re.compile(r"\*|<<|wide|pow|lcm|prod")
_BOUNDS = {
    "int": ("{} % 1009", "{} % 1000000007", "{} % 2305843009213693951", "{} & 0xFFFFFFFF", "{} & 0xFFFFFFFFFFFFFFFF"),
    "float": ("{} * 0.5", "{} % 1024.5", "{} / 3.0"),
}
_PRINTABLE = frozenset(
    "int float bool str any mixed sink wide list pair dict table set bytes bytearray array deque obj num".split()
    + "vec grid np".split()
)


@dataclass(frozen=True)
class Program:
    seed: int
    source: str
    prelude_lines: int
    """The lines up to here are fixed helpers, whose regions say nothing about this program."""


class _StuckError(Exception):
    """A rule needs something that is not in scope."""


def generate(seed: int, mode: Mode, features: Collection[str] = FEATURES) -> Program:
    """Write the program for a seed."""
    rng, rounds = random.Random(seed), mode.rounds
    if mode.waits:
        # Its operations are called from C and once a round, which is too seldom for them to be compiled.
        features = set(features) - {"operations"} or features
    chosen = _choose(rng, features)
    if len(features) > 3 and rng.random() > WIDE_SHARE:
        chosen -= {"wide"}
    writer = _Writer(rng, rules_for(chosen), mode)
    source = writer.source
    source.lines.append(f"# seed {seed}: {' '.join(sorted(chosen))}")
    writer.statements("$*Prelude", 0)
    if mode.waits:
        source.lines.append(_PLAN.format(rounds * 2 // 5 - 1, rounds))
    prelude_lines = len(source.lines)
    # When a collection runs may differ, so it runs by itself only where nothing could observe it.
    observable = chosen & {"finalizers", "generators", "coroutines"}
    source.lines.append("gc.disable()" if observable else f"gc.set_threshold({rng.choice((5, 50, 2000))})")
    writer.statements("$Program", 0)
    source.dedent(0)
    text = widen("\n".join(source.lines) + "\n", rng.choice(WIDTHS))
    return Program(seed, _in_laps(text, rounds) if mode.waits else text, prelude_lines)


def workload(seed: int, features: Collection[str] = FEATURES) -> str:
    """Write the program of the cost mode for a seed. It has yet to be widened, and given its `ROUNDS`."""
    rng = random.Random(seed)
    chosen = _choose(rng, features) | {"wide"} & set(features)
    writer = _Writer(rng, rules_for(chosen), WORKLOAD)
    writer.statements("$*Prelude", 0)
    writer.statements("$Tools", 0)
    writer.statements("$Workload", 0)
    writer.source.dedent(0)
    text = "\n".join(writer.source.lines).replace(f"range({WORKLOAD.rounds})", "range(ROUNDS)")
    return f"# seed {seed}: {' '.join(sorted(chosen))}\nROUNDS = 1\n{text}\n"


def widen(text: str, width: int) -> str:
    """Repeat each run of lines that are marked `# each`."""

    def repeat(match: re.Match[str]) -> str:
        lines = match[0].replace("  # each", "")
        return "".join(
            lines.replace("EACH", str(n)).replace("NEXT", str((n + 1) % width)).replace("OTHER", str(n * n * 7 % width))
            for n in range(width)
        )

    return _EACH.sub(repeat, text)


def _choose(rng: random.Random, features: Collection[str]) -> frozenset[str]:
    """A few features at a time: mixing all of them would leave no loop that the optimizer can see into."""
    share = rng.choice((0.1, 0.25, 0.25, 0.5, 0.8))
    drawn = frozenset(name for name in sorted(features) if rng.random() < max(share, 2 / len(features)))
    return drawn | set(features) & set(LIBRARIES)


def _in_laps(text: str, rounds: int) -> str:
    """Put each hot loop inside one over its laps. Indenting it by one space leaves its body where it is."""
    outer = r"\1for lap in laps():\n\1 "
    text = re.sub(rf"(?m)^( *)(for clock\d+ in) range\({rounds}\):", outer + r"\2 lap:", text)
    counted = rf"(?m)^( *)(while \(clock\d+ := (\w+)\) <) {rounds}:"
    return re.sub(counted, outer + r"\3, end = lap.start, lap.stop\n\1 \2 end:", text)


class _Writer:
    def __init__(self, rng: random.Random, rules: dict[str, list[Rule]], mode: Mode) -> None:
        self.rng = rng
        self.rules = rules
        self.rounds = mode.rounds
        self.brief = mode.brief
        self.source = Source()
        self.names = 0
        self.tables: dict[tuple[str, bool], tuple[list[Rule], list[float]]] = {}

    def statements(self, directive: str, indent: int) -> None:
        """Expand a line such as `$Statement{1,3}` or `$*Prelude`."""
        match = _STATEMENTS.fullmatch(directive)
        assert match, directive
        every, symbol, least, most = match.groups()
        if every:
            for rule in self.rules[symbol]:
                self.source.dedent(indent)
                self._statement(rule, indent)
            return
        fewest, limit = int(least or 1), int(most or 1)
        for index in range(self.rng.randint(fewest, (fewest + limit) // 2 if self.brief else limit)):
            self.source.dedent(indent)
            try:
                self._attempt(symbol, False, lambda rule: self._statement(rule, indent))
            except _StuckError:
                if index < fewest:
                    raise

    def _attempt[T](self, symbol: str, leaf: bool, expand: Callable[[Rule], T]) -> T:
        if (symbol, leaf) not in self.tables:
            rules = self.rules[symbol]
            rules = [rule for rule in rules if rule.leaf or not leaf] or rules
            self.tables[symbol, leaf] = rules, list(accumulate(rule.weight for rule in rules))
        rules, weights = self.tables[symbol, leaf]
        source = self.source
        lines, scopes, variables = len(source.lines), len(source.scopes), len(source.scope.variables)
        for _ in range(ATTEMPTS if rules else 0):
            (rule,) = self.rng.choices(rules, cum_weights=weights)
            if source.is_in(rule.place):
                try:
                    return expand(rule)
                except _StuckError:
                    del source.lines[lines:], source.scopes[scopes:], source.scope.variables[variables:]
        raise _StuckError(symbol)

    def _statement(self, rule: Rule, indent: int) -> None:
        source = self.source
        if "$Block" in rule.text and (len(source.scopes) > MAX_NESTING or source.scope.runs > LOOP_TRIPS):
            raise _StuckError
        text, variables = self._instantiate(rule)
        for line in text.split("\n"):
            content = line.lstrip()
            margin = indent + len(line) - len(content)
            if _STATEMENTS.fullmatch(content):
                self.statements(content, margin)
                continue
            source.dedent(margin)
            inner = [variables[name] for name in _BOUND_INSIDE.findall(content)]
            content, bound = self._fill(content, variables, self.rng.choice((0, 1, 1, 2, 2, 3)))
            source.add(margin, content, {variable.name: variable.kind for variable in bound if variable not in inner})

    def _instantiate(self, rule: Rule) -> tuple[str, dict[str, Variable]]:
        """Make the choices that hold for a whole rule: its alternatives, its moment and its variables."""
        rng = self.rng
        text = _CHOICE.sub(lambda match: rng.choice(match[1].split(";")), rule.text)
        if "$when" in text:
            text = text.replace("$when", str(rng.randint(self.rounds * 2 // 5, self.rounds * 9 // 10)))
        sigils: dict[tuple[str, str], str] = {}
        for sigil, kind, suffix in _VARIABLE.findall(text):
            sigils[kind, suffix] = sigils.get((kind, suffix)) or sigil
        return text, {kind + suffix: self._variable(sigil, kind) for (kind, suffix), sigil in sigils.items()}

    def _variable(self, sigil: str, kind: str) -> Variable:
        scope = self.source.scope
        if sigil == "+":
            self.names += 1
            return Variable(f"{kind}{self.names}", kind, scope.function)
        owner = {".": scope.function, "^": self.source.module}.get(sigil)
        candidates = [
            variable
            for variable in scope.variables
            if variable.kind == kind
            and (owner is None or variable.owner is owner)
            and (kind == "worker" or variable.cost * scope.runs <= MAX_CALL_COST)
        ]
        if not candidates:
            raise _StuckError(kind)
        # Recent variables are preferred, so that values flow from one statement to the next.
        chosen = candidates[max(self.rng.randrange(len(candidates)), self.rng.randrange(len(candidates)))]
        scope.function.cost += chosen.cost * scope.runs
        return chosen

    def _fill(self, text: str, variables: dict[str, Variable], depth: int) -> tuple[str, list[Variable]]:
        """Replace the variables and holes of one line. Also return the variables that it binds."""
        bound = []

        def name(match: re.Match[str]) -> str:
            variable = variables[match[2] + match[3]]
            if match[1] == "+":
                bound.append(variable)
            elif match[1] == "=":
                self.source.make_assignable(variable)
            return variable.name

        def hole(match: re.Match[str]) -> str:
            written = self._inside(bound, match[3], depth) if match[1] else self._expression(match[3], depth)
            return self._bounded(match[3], written) if match[2] else written

        return _HOLE.sub(hole, _VARIABLE.sub(name, text)), bound

    def _inside(self, bound: list[Variable], symbol: str, depth: int) -> str:
        """Write the body of a comprehension or a lambda."""
        scope = self.source.scope
        count, runs = len(scope.variables), scope.runs
        scope.variables += bound * 2
        scope.runs *= LOOP_TRIPS
        try:
            return self._expression(symbol, depth)
        finally:
            del scope.variables[count:]
            scope.runs = runs

    def _expression(self, symbol: str, depth: int) -> str:
        scope = self.source.scope
        if symbol == "rounds":
            return str(self.rounds)
        if symbol == "locals":
            own = (v.name for v in scope.variables if v.owner is scope.function and v.kind in _PRINTABLE)
            return f"[{', '.join(own)}]"
        leaf = depth <= 0 or self.rng.random() < 0.15
        return self._attempt(symbol, leaf, lambda rule: self._fill(*self._instantiate(rule), depth - 1)[0])

    def _bounded(self, kind: str, text: str) -> str:
        """Keep a value that is fed back into a loop from growing without limit. Sums gain only a bit at a time."""
        if kind in _BOUNDS:
            return f"({self.rng.choice(_BOUNDS[kind]).format(text)})" if _MULTIPLIES.search(text) else text
        return text if text.isidentifier() else f"{text}[:{self.rng.randint(6, 12)}]"
