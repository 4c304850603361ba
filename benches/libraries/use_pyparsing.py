"""Parses SQL-like queries with a grammar of its own."""

import pyparsing as pp
from inputs import print_digest, rng, words

SELECT, FROM, WHERE, AND, OR, NOT = map(pp.CaselessKeyword, "select from where and or not".split())
name = pp.Combine(pp.DelimitedList(pp.common.identifier, ".", combine=True))
expression = pp.Forward()
call = pp.Group(name + pp.Suppress("(") + pp.DelimitedList(expression) + pp.Suppress(")"))
atom = (
    pp.common.number | pp.QuotedString("'") | call | name | pp.Group(pp.Suppress("(") + expression + pp.Suppress(")"))
)
product = atom + (pp.one_of("* /") + atom)[...]
expression <<= pp.Group(product + (pp.one_of("+ -") + product)[...])
comparison = pp.Group(pp.Opt(NOT) + expression + pp.one_of("= < > <= >= <>") + expression)
condition = pp.Group(comparison + ((AND | OR) + comparison)[...])
query = SELECT + pp.Group(pp.DelimitedList(expression))("columns") + FROM + name("table") + WHERE + condition("where")


def term(depth: int) -> str:
    if depth == 0:
        return rng.choice([f"t.c_{words(1, 1)}", str(rng.randrange(1000)), f"{rng.random():.3f}", f"'{words(1, 3)}'"])
    shape = rng.choice(["{} + {}", "{} * {}", "({} - {})", "max({}, {})", "{}"])
    return shape.format(term(depth - 1), term(depth - 1))


def text() -> str:
    where = rng.choice([" and ", " or not "]).join(f"{term(2)} {rng.choice('=<>')} {term(1)}" for _ in range(3))
    return f"select {term(2)}, {term(1)}, {term(0)} from db.t_{words(1, 1)} where {where}"


print_digest(query.parse_string(text(), parse_all=True).as_dict() for _ in range(1000))
