"""Highlights modules of the standard library as HTML."""

import sysconfig
from pathlib import Path

from inputs import print_digest
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

MODULES = """argparse ast configparser dataclasses difflib doctest enum inspect ipaddress mailbox pdb pickle pydoc
statistics subprocess tarfile typing""".split()
sources = (Path(sysconfig.get_path("stdlib"), f"{name}.py").read_text("utf-8") for name in MODULES)
print_digest(highlight(source, PythonLexer(), HtmlFormatter(linenos="table")) for source in sources)
