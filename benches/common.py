"""What the measuring commands share: a clean environment, argument types and Markdown tables."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path


def environment(**settings: str) -> dict[str, str]:
    """This process's environment with every JIT off, so that a stray setting cannot reach a baseline."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON_JIT", "UOPLIFT"))}
    return kept | {"PYTHON_JIT": "0"} | settings


def resident_kb(status: str) -> int:
    """The resident size in the text of a /proc/PID/status."""
    return next(int(line.split()[1]) for line in status.splitlines() if line.startswith("VmRSS:"))


def machine() -> str:
    """The processor and how busy it is, to go with a set of figures."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), None)
    return f"{model or os.uname().machine}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}"


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def table(head: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> str:
    """The first `labels` columns are aligned left, and the rest right. It lines up in a terminal too."""
    widths = [max(3, *map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * width if i < labels else "-" * (width - 1) + ":" for i, width in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (cell.ljust(widths[i]) if i < labels else cell.rjust(widths[i]) for i, cell in enumerate(cells))
        return "| " + " | ".join(padded) + " |"

    return "\n".join(map(line, [head, rule, *rows]))
