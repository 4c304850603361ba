"""The cell magic `%%explain`, for IPython and Jupyter."""

from __future__ import annotations

import ast
import json
import linecache
import os
import re
import shlex
import subprocess
import sys
import tempfile
import traceback
from typing import Any

import uoplift
from uoplift import _cli, _jit, _options
from uoplift._inspect import observer

# IPython is no dependency, so its types are not known here.
Shell = Any


def register(shell: Shell) -> None:
    def explain(line: str, cell: str) -> object:
        """Run the cell, rank the lines that took its time, and say why they are not faster.

        Usage: %%explain [--top N] [--own MODULE] [--skip SECONDS] [--for SECONDS] [--by-process]

        The options are those of `uoplift explain`. The cell runs once, and its result is shown as usual.
        """
        return _explain(shell, line, cell)

    shell.register_magic_function(explain, magic_kind="cell")


def _cell_name(shell: Shell, file: str) -> str | None:
    """Such as `In[3]`."""
    label = shell.compile.format_code_name(file)
    return str(label[1]) if label else None


def _explain(shell: Shell, line: str, cell: str) -> object:
    from IPython.core.error import UsageError  # type: ignore[import-not-found,unused-ignore]

    if not uoplift.is_enabled():
        raise UsageError(f"%%explain needs the JIT, which is off. See uoplift.enable() and {_options.SWITCH}.")
    if _options.OBSERVE in os.environ:
        raise UsageError("%%explain cannot be used while this process is being observed.")
    names = (_cell_name(shell, frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe()))
    name = next(filter(None, names), f"In[{shell.execution_count}]")
    # The magic's own line is the first of the cell, and IPython drops the empty ones that follow it.
    source = "\n" * (1 + re.split(r"\S", cell, maxsplit=1)[0].count("\n")) + shell.transform_cell(cell)
    file = shell.compile.cache(source, int(re.sub(r"\D", "", name) or 0), raw_code=f"# {name}\n{source}")
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=file))
    last = ast.Expression(tree.body.pop().value) if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    statements, result = shell.compile(tree, file, "exec"), last and shell.compile(last, file, "eval")

    with tempfile.TemporaryDirectory(prefix="uoplift-", ignore_cleanup_errors=True) as folder:
        start, rest = (
            [_cli.EXECUTABLE, "--python", sys.executable, "explain", "--journals", folder],
            [*shlex.split(line), name],
        )
        # A mistake shows now, not after a long run.
        if problem := subprocess.run([*start, "--check", *rest], capture_output=True, text=True).stderr:
            raise UsageError(problem.splitlines()[0])
        os.environ[_options.OBSERVE] = f"profile:{folder}"
        observer.start(os.environ[_options.OBSERVE])
        try:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return result and eval(result, shell.user_global_ns, shell.user_ns)
        finally:
            _jit.load().stop_observing()
            os.environ.pop(_options.OBSERVE, None)
            _show(shell, [*start, *rest], folder)


def _show(shell: Shell, command: list[str], folder: str) -> None:
    cells = {
        file: (name, "".join(linecache.getlines(file)))
        for file in list(linecache.cache)
        if (name := _cell_name(shell, file))
    }
    with open(os.path.join(folder, "cells.json"), "w", encoding="utf-8", errors="replace") as file:
        json.dump(cells, file, ensure_ascii=False)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    print(done.stdout.lstrip("\n"), end="")
    print(done.stderr, end="", file=sys.stderr)
