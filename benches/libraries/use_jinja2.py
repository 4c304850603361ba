"""Compiles many different templates, and renders each a few times."""

from collections.abc import Iterator

from inputs import print_digest, rng, words
from jinja2 import DictLoader, Environment

BASE = """<title>{% block title %}{% endblock %}</title>
{% for link in links %}<a href="/{{ link|urlencode }}">{{ link|title }}</a>{% endfor %}{% block main %}{% endblock %}"""
SECTIONS = [
    "{% for row in rows if row.count > LIMIT %}<tr class={{ loop.cycle('a', 'b') }}>{{ cell(row.name) }}{% endfor %}",
    "{% for key, group in rows|groupby('kind') %}<h2>{{ key|upper }}</h2>{{ group|sum('count') + LIMIT }}{% endfor %}",
    "{% set top = rows|sort(attribute='price')|last %}{% if top.count < LIMIT %}{{ top.name }}{% else %}-{% endif %}",
    "{% for row in rows[:LIMIT] %}{{ loop.index }}. {{ '%.2f'|format(row.price) }} {{ row.note|truncate }}{% endfor %}",
]
environment = Environment(loader=DictLoader({"base": BASE}), autoescape=True)


def row() -> dict[str, object]:
    texts = {"name": words(1, 3), "kind": words(1, 1), "note": words(4, 9) + " <&>"}
    return {**texts, "count": rng.randrange(50), "price": rng.random() * 100}


def pages(count: int) -> Iterator[str]:
    rows = [row() for _ in range(300)]
    for _ in range(count):
        main = "".join(words(5, 9) + rng.choice(SECTIONS).replace("LIMIT", str(rng.randrange(40))) for _ in range(5))
        template = environment.from_string(
            "{% extends 'base' %}{% macro cell(text) %}<td>{{ text|capitalize }}</td>{% endmacro %}"
            "{% block title %}{{ rows|length }} rows{% endblock %}{% block main %}" + main + "{% endblock %}"
        )
        for _ in range(10):
            yield template.render(rows=rng.sample(rows, 40), links=words(4, 8).split())


print_digest(pages(210))
