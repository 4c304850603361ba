"""Reads the fuzzer's grammar: one file in `grammar/` for each feature. `grammar/core.txt` explains the notation."""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

DIRECTORY = Path(__file__).with_name("grammar")
CORE = ("core", "cost")
"""The files that are no features."""
LIBRARIES = ("numpy",)
"""The features that need a package. A program has one only if that is asked for by name, and then always."""
FEATURES = tuple(sorted(path.stem for path in DIRECTORY.glob("*.txt") if path.stem not in CORE + LIBRARIES))
PLACES = frozenset({"loop", "function", "generator", "async"})

_HEADER = re.compile(r"== (?P<symbol>\w+)(?P<attributes>(?: (?:leaf|weight=[\d.]+|in=\w+|with=[\w,]+|since=3\.\d+))*)")


@dataclass(frozen=True, slots=True)
class Rule:
    """One way to write a symbol."""

    symbol: str
    text: str
    weight: float
    leaf: bool
    place: str | None
    features: frozenset[str]
    origin: str


def parse(text: str, feature: str) -> list[Rule]:
    """Return the rules of one grammar file, in order."""
    sections: list[tuple[int, str, list[str]]] = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.startswith("=="):
            sections.append((number, line, []))
        elif sections and not line.startswith("#"):
            sections[-1][2].append(line)
    return [
        rule for number, header, body in sections for rule in _section(header, body, feature, f"{feature}.txt:{number}")
    ]


def _section(header: str, body: list[str], feature: str, origin: str) -> list[Rule]:
    match = _HEADER.fullmatch(header)
    if not match:
        raise ValueError(f"{origin}: cannot read the heading {header!r}")
    attributes = dict(word.partition("=")[::2] for word in match["attributes"].split())
    place = attributes.get("in")
    features = frozenset([feature, *filter(None, attributes.get("with", "").split(","))]) - set(CORE)
    if unknown := (features - {*FEATURES, *LIBRARIES}) or ({place} - PLACES - {None}):
        raise ValueError(f"{origin}: unknown name in the heading: {unknown}")
    if sys.version_info.minor < int(attributes.get("since", "3.0").removeprefix("3.")):
        return []
    symbol = match["symbol"]
    separator = "\n\n" if symbol[0].isupper() else "\n"
    texts = [text.strip("\n") for text in "\n".join(body).split(separator) if text.strip()]
    if not texts:
        raise ValueError(f"{origin}: no rules under the heading")
    weight = float(attributes.get("weight", 1)) / len(texts)
    return [Rule(symbol, text, weight, "leaf" in attributes, place, features, origin) for text in texts]


@cache
def all_rules() -> tuple[Rule, ...]:
    """Return every rule, the core's first."""
    names = (*CORE, *FEATURES, *LIBRARIES)
    return tuple(rule for name in names for rule in parse((DIRECTORY / f"{name}.txt").read_text(), name))


def rules_for(features: frozenset[str]) -> dict[str, list[Rule]]:
    """Return, by symbol, the rules that need no other features than these."""
    rules = defaultdict(list)
    for rule in all_rules():
        if rule.features <= features:
            rules[rule.symbol].append(rule)
    return rules
