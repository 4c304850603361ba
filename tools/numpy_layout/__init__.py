"""Makes NumPy's layout table from the headers of the NumPy that is installed. It needs a C compiler."""

from pathlib import Path

import numpy

from tools import layout

FOLDER = Path(__file__).resolve().parent
TABLE = FOLDER.parents[1] / "layouts" / "libraries" / "numpy.txt"


def table() -> str:
    header = "# Made by `python -m tools.numpy_layout` from the headers of NumPy 2.\n"
    return header + layout.rows(FOLDER / "entries.txt", FOLDER / "prelude.h", headers=[Path(numpy.get_include())])
