"""The launcher's command line. It is parsed by hand because importing `argparse` takes longer than starting Python."""

from __future__ import annotations

import os
import sys

from uoplift import _jit, _options

USAGE = "usage: python -m uoplift [options] (script.py | command | -m module | -c code | -) [args ...]"
_DIAGNOSTIC = "diagnostic: "


class Program:
    """What to run. `kind` is `file`, `module`, `command` or `stdin`; `argv` is what plain `python` would set."""

    def __init__(self, words: list[str]) -> None:
        """`words` is the part of the command line that plain `python` would be given."""
        self.words = words
        first, *rest = words
        if first[:2] in ("-m", "-c"):
            if len(first) == 2 and not rest:
                raise ValueError(f"{first} needs an argument")
            self.kind = "module" if first[1] == "m" else "command"
            self.target = first[2:] or rest.pop(0)
            self.argv = [first[:2], *rest]
        else:
            self.argv = rest if first == "--" else words
            if script := console_script(self.argv[0]):
                self.words = self.argv = [script, *self.argv[1:]]
            self.target = self.argv[0]
            self.kind = "stdin" if self.target == "-" else "file"


def console_script(name: str) -> str | None:
    """The Python script that is installed as the command `name`, unless `python NAME` has something to run."""
    if os.sep in name or name == "-" or os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py")):
        return None
    # The interpreter's own environment need not be the active one.
    for folder in [os.path.dirname(sys.executable), *os.environ.get("PATH", "").split(os.pathsep)]:
        path = os.path.join(folder, name)
        if os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK):
            with open(path, "rb") as file:
                first, second = file.readline(4096), file.readline(4096)
            # Where the interpreter's path is too long for the first line, installers have the shell start it.
            if first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'")):
                return os.path.abspath(path)
    return None


def parse(words: list[str]) -> tuple[dict[str, str], Program]:
    """The options by name, and the program. Exits after `--help` and `--version`; raises ValueError for a mistake."""
    options: dict[str, str] = {}
    rest = list(words)
    while rest and rest[0].startswith("-") and rest[0] not in ("-", "--") and rest[0][:2] not in ("-m", "-c"):
        word = rest.pop(0)
        if word in ("-h", "--help", "-V", "--version"):
            print(_help() if word in ("-h", "--help") else _version())
            sys.exit(0)
        if not word.startswith("--"):
            raise ValueError(f"unknown option {word} (options for Python go before -m uoplift)")
        flag, equals, value = word.partition("=")
        name = flag[2:].replace("-", "_")
        if not equals and name in (_options.STATS_JSON, *_options.LISTS):
            if not rest:
                raise ValueError(f"{flag} needs a {'file name' if name == _options.STATS_JSON else 'value'}")
            equals, value = "=", rest.pop(0)
        if equals:
            options[name] = f"{options[name]},{value}" if name in options and name in _options.LISTS else value
        # Other values must be attached, so that we can find the program even without the native option table.
        elif not _options.is_switched_off() and _takes_value(name):
            raise ValueError(f"{flag} needs a value, as in {flag}=VALUE")
        else:
            options[name] = "true"
    if rest in ([], ["--"]):
        raise ValueError("no program to run")
    return options, Program(rest)


def _takes_value(name: str) -> bool:
    return any(name == known and default not in ("true", "false") for known, default, _ in _jit.option_table())


def interpreter_flags() -> list[str] | None:
    """The flags in `python FLAGS -m uoplift ...`, or None if the process was not started that way."""
    # sys.argv[0] stands for the word that holds the module's name.
    *before, word = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1] or [""]
    if before and not word.startswith("-"):
        word = before.pop() + word
    # Flags can share a word with -m, as in `-Im uoplift`.
    cluster, _, module = word.partition("m")
    if not cluster.startswith("-") or module not in ("uoplift", "uoplift.__main__"):
        return None
    return before if cluster == "-" else [*before, cluster]


def _help() -> str:
    rows = [("-h, --help", "show this help"), ("-V, --version", "show the version")]
    for name, default, text in _jit.option_table():
        form = " FILE" if name == _options.STATS_JSON else "" if default == "false" else "=VALUE"
        rows.append((_options.flag(name) + form, text if default in ("", "false") else f"{text} (default: {default})"))
    width = max(len(form) for form, _ in rows)

    def table(diagnostic: bool) -> str:
        chosen = (row for row in rows if row[1].startswith(_DIAGNOSTIC) == diagnostic)
        return "".join(f"  {form:{width}}  {text.removeprefix(_DIAGNOSTIC)}\n" for form, text in chosen)

    return (
        f"{USAGE}\n\nRun a Python program with the uoplift JIT.\n\noptions:\n{table(False)}\n"
        f"diagnostics, which may change in any release:\n{table(True)}\n"
        "An option such as --loop-threshold is also the variable UOPLIFT_LOOP_THRESHOLD\n"
        "and the keyword loop_threshold of uoplift.enable()."
    )


def _version() -> str:
    try:
        return f"uoplift {_jit.load().VERSION}"
    except ImportError as error:
        sys.exit(f"uoplift: {error}")
