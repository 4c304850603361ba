"""A small shop in Flask, for web.py: pages from templates, search, a JSON API, a signed cookie and error pages.

It keeps no state between requests, so equal requests have equal responses.
"""

import os
import random
import sys
from collections import Counter
from dataclasses import asdict, dataclass

import jinja2
from flask import Flask, Response, abort, jsonify, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from itsdangerous import Signer
from werkzeug.exceptions import HTTPException

PAGE_SIZE = 25
COLOURS = ["red", "green", "blue", "black", "white", "amber"]
KINDS = ["lamp", "chair", "kettle", "shelf", "clock", "basket", "mirror", "rug"]
TEMPLATES = {
    "base": """<!doctype html><title>{% block title %}{% endblock %} - Shop</title>
<nav>{% for kind in kinds %}<a href="{{ url_for('catalogue', q=kind) }}">{{ kind|title }}</a>{% endfor %}</nav>
<main>{% block main %}{% endblock %}</main>""",
    "macros": """{% macro card(item) %}<li class="{{ 'in' if item.stock else 'out' }}">
<a href="{{ url_for('product', number=item.number) }}">{{ item.name|title }}</a> {{ item.cents|money }}
<p>{{ item.blurb|truncate(40) }}</p></li>{% endmacro %}""",
    "catalogue.html": """{% extends "base" %}{% from "macros" import card %}
{% block title %}{{ found }} for "{{ query }}"{% endblock %}
{% block main %}<ul>{% for item in items %}{{ card(item) }}{% else %}<li>Nothing here.{% endfor %}</ul>
{% for colour, count in colours|dictsort %}<span>{{ colour }} ({{ count }})</span>{% endfor %}{% endblock %}""",
    "product.html": """{% extends "base" %}{% from "macros" import card %}
{% block title %}{{ item.name }}{% endblock %}
{% block main %}<h1>{{ item.name|title }}</h1>{{ item.blurb|wordwrap(30) }}
<ul>{% for other in similar %}{{ card(other) }}{% endfor %}</ul>{% endblock %}""",
    "error.html": """{% extends "base" %}{% block main %}{{ error.code }}: {{ error.description }}{% endblock %}""",
}


@dataclass(frozen=True)
class Product:
    number: int
    colour: str
    kind: str
    cents: int
    stock: int
    blurb: str

    @property
    def name(self) -> str:
        return f"{self.colour} {self.kind} no. {self.number}"


def make_products(count: int) -> list[Product]:
    rng = random.Random(1)
    words = "sturdy <small> plain & bright old-fashioned light heavy folding wooden steel".split()

    def make(number: int) -> Product:
        blurb = " ".join(rng.choices(words, k=12))
        return Product(number, rng.choice(COLOURS), rng.choice(KINDS), rng.randint(99, 30000), rng.randrange(9), blurb)

    return [make(number) for number in range(count)]


PRODUCTS = make_products(400)
SIGNER = Signer("only for benchmarks")
app = Flask(__name__)
app.jinja_loader = jinja2.DictLoader(TEMPLATES)
app.jinja_env.globals["kinds"] = KINDS
app.jinja_env.filters["money"] = lambda cents: f"${cents // 100:,}.{cents % 100:02}"


def search() -> tuple[list[Product], list[Product]]:
    """All that the request's query finds, and the page of it that was asked for."""
    words = request.args.get("q", "").lower().split()
    found = [item for item in PRODUCTS if all(word in item.name for word in words)]
    found.sort(key=lambda item: (not item.stock, item.cents))
    start = request.args.get("page", 0, type=int) * PAGE_SIZE
    return found, found[start : start + PAGE_SIZE]


def look_up(number: int) -> Product:
    if not 0 <= number < len(PRODUCTS):
        abort(404, f"no product {number}")
    return PRODUCTS[number]


@app.get("/")
def home() -> ResponseReturnValue:
    return redirect(url_for("catalogue", page=0))


@app.get("/products")
def catalogue() -> str:
    found, page = search()
    colours = Counter(item.colour for item in found)
    return render_template("catalogue.html", items=page, found=len(found), colours=colours, query=request.args.get("q"))


@app.get("/products/<int:number>")
def product(number: int) -> str:
    item = look_up(number)
    alike = (other for other in PRODUCTS if other.kind == item.kind and other is not item)
    similar = sorted(alike, key=lambda other: abs(other.cents - item.cents))[:6]
    return render_template("product.html", item=item, similar=similar)


@app.get("/api/products")
def api_products() -> Response:
    found, page = search()
    return jsonify(found=len(found), items=[asdict(item) for item in page])


@app.post("/api/quote")
def quote() -> Response:
    lines = []
    for line in request.get_json():
        item, count = look_up(line["number"]), line["count"]
        if count < 1:
            abort(400, f"cannot order {count} of {item.name}")
        lines.append({"name": item.name, "cents": round(item.cents * count * (0.9 if count >= 5 else 1.0))})
    total = sum(line["cents"] for line in lines)
    response = jsonify(lines=lines, total=total, tax=total * 0.2)
    response.set_cookie("quote", SIGNER.sign(str(total)).decode(), httponly=True, samesite="Lax")
    return response


@app.get("/status")
def status() -> Response:
    jit = sys.modules.get("uoplift")
    return jsonify(pid=os.getpid(), stats=jit.stats() if jit and jit.is_enabled() else None)


@app.errorhandler(HTTPException)
def error_page(error: HTTPException) -> ResponseReturnValue:
    return render_template("error.html", error=error), error.code or 500
