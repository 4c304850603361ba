"""Makes NumPy's layout table from the headers of the NumPy that is installed. It needs a C compiler."""

import sysconfig
from pathlib import Path

import numpy

from tools import layout

FOLDER = Path(__file__).resolve().parent
TABLE = FOLDER.parents[1] / "layouts" / "libraries" / "numpy.txt"


def table() -> str:
    header = "# Made by `python -m tools.numpy_layout` from the headers of NumPy 2.\n"
    include, headers = Path(sysconfig.get_path("include")), [Path(numpy.get_include())]
    rows = layout.rows([FOLDER / "entries.txt"], FOLDER / "prelude.h", include, headers=headers)
    return header + "".join(f"{name} {value}\n" for name, value in rows.items())
