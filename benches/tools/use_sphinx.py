"""Builds an HTML manual, in which each chapter has some prose and the documentation of a module with its source."""

import sys
import tempfile
from pathlib import Path

from inputs import paragraph, print_digest
from sphinx.cmd.build import build_main

MODULES = "bdb datetime doctest fractions ftplib gzip optparse pickle pprint shutil threading zipfile".split()
SETTINGS = {"extensions": "sphinx.ext.autodoc,sphinx.ext.viewcode", "project": "Handbook", "suppress_warnings": "*"}


def chapter(module: str) -> str:
    prose = (paragraph(["*{}*", "``{}``", f":mod:`{{}} <{module}>`", ":index:`{}`"]) for _ in range(12))
    return "\n\n".join([f"Using {module}\n{'#' * 30}", *prose, f".. automodule:: {module}\n    :members:\n"])


with tempfile.TemporaryDirectory() as scratch:
    pages = {module: chapter(module) for module in MODULES} | {"index": ".. toctree::\n    :glob:\n\n    *\n"}
    for name, text in pages.items():
        Path(scratch, f"{name}.rst").write_text(text)
    site = Path(scratch, "site")
    overrides = (f"--define={name}={value}" for name, value in SETTINGS.items())
    status = build_main(["--isolated", "--silent", *overrides, scratch, str(site)])
    # The text has the addresses of default arguments in it.
    print_digest((page.name, page.read_text("utf-8").count("<")) for page in sorted(site.rglob("*.html")))
sys.exit(status)
