"""Write layouts/libraries/numpy.txt."""

from tools.numpy_layout import TABLE, table

TABLE.write_text(table())
print(f"wrote {TABLE}")
