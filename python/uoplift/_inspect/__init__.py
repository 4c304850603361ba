"""The halves of `uoplift record`, `explain`, `report` and `replay` that run inside a Python process."""
