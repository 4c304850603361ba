"""`python -m uoplift`: attach the JIT, then run a program so that it cannot tell the launcher from plain `python`."""

from __future__ import annotations

import builtins
import os
import sys

from uoplift import _command_line, _jit, _options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import NoReturn

# The frames below `main` when the interpreter itself runs us: our `__main__`, and two of runpy's.
_OWN_DEPTH = 3


def main() -> None:
    # These are the interpreter's own flags, or None if it was a tool that started us.
    flags = _command_line.interpreter_flags() if _depth_below(sys._getframe()) == _OWN_DEPTH else None
    try:
        options, program = _command_line.parse(sys.argv[1:])
        attached = _jit.attach(options)
    except ValueError as error:
        _jit.say(str(error))
        print(_command_line.USAGE, file=sys.stderr)
        sys.exit(2)
    _pass_on(options, attached)
    # On Windows, `exec` would return to the shell at once, and lose the exit status.
    if flags is None or sys.platform == "win32":
        _run_as_guest(program)
    elif attached:
        _take_over(program, flags)
    else:
        _exec_plain_python(program, flags)


def _depth_below(frame: FrameType) -> int:
    depth = 0
    while frame.f_back:
        frame, depth = frame.f_back, depth + 1
    return depth


def _pass_on(options: dict[str, str], attached: bool) -> None:
    """Set the variables that the start-up hook of a child process reads."""
    if attached:
        os.environ[_options.SWITCH] = "1"
        for name, value in options.items():
            if name != _options.STATS_JSON:
                os.environ[_options.variable(name)] = (
                    _absolute(value) if value and name == _options.TRACE_DIR else value
                )
    elif _options.SWITCH in os.environ and not _options.is_switched_off():
        os.environ[_options.SWITCH] = "0"  # The reason has been given once.


def _take_over(program: _command_line.Program, flags: list[str]) -> NoReturn:
    """Undo what `-m uoplift` did to the interpreter, and have it start again on `program`."""
    target = program.target
    if program.kind == "command":
        target += "\n"
    elif program.kind == "file":
        target = _absolute(target)
    _remove_launch_directory()
    _renew_main_module()
    sys.argv[:] = program.argv
    try:
        _jit.load().run_main(program.kind, target, program.argv)
    except RuntimeError as error:
        _jit.say(f"running without the JIT: {error}")
    _pass_on({}, attached=False)
    _exec_plain_python(program, flags)


def _absolute(path: str) -> str:
    """A script's path as the interpreter makes it: unlike `os.path.abspath`, it leaves `.` and `..` in."""
    if os.path.isabs(path):
        return path
    try:
        return os.getcwd() if path in ("", ".") else os.getcwd() + os.sep + path
    except OSError:
        return path


def _remove_launch_directory() -> None:
    """Take off the entry that `-m` puts first on `sys.path`, which it leaves out under `-P` or with no directory."""
    try:
        directory = os.getcwd()
    except OSError:
        return
    if not getattr(sys.flags, "safe_path", sys.flags.isolated) and sys.path[:1] == [directory]:
        del sys.path[0]
        sys.path_importer_cache.pop(directory, None)


def _renew_main_module() -> None:
    """Replace `__main__` with the module that start-up made.

    Clearing ours would not do: the launcher's frames hold its namespace for ever, so the program's globals would be
    finalized late or never.
    """
    ours = vars(sys.modules["__main__"])
    fresh = type(sys)("__main__")
    vars(fresh).update(__loader__=builtins.__loader__, __builtins__=builtins)
    # Keep what `sitecustomize` and the like have put there.
    for name in list(ours):
        if name not in vars(fresh) and name not in ("__file__", "_launcher"):
            vars(fresh)[name] = ours.pop(name)
    # The order of the finalizers at exit depends on where the collector has these two.
    _jit.load().give_place(fresh, sys.modules["__main__"])
    _jit.load().give_place(vars(fresh), ours)
    sys.modules["__main__"] = fresh


def _exec_plain_python(program: _command_line.Program, flags: list[str]) -> NoReturn:
    os.execv(sys.executable, [sys.orig_argv[0], *flags, *program.words])


def _run_as_guest(program: _command_line.Program) -> None:
    """Run `program` under a debugger, profiler or other tool that started us, and whose frames have to resume."""
    import runpy

    sys.argv[:] = program.argv
    if program.kind == "module":
        runpy.run_module(program.target, run_name="__main__", alter_sys=True)
    elif program.kind == "file":
        sys.path.insert(0, os.path.dirname(os.path.realpath(program.target)))
        runpy.run_path(program.target, run_name="__main__")
    else:
        source, name = (program.target, "<string>") if program.kind == "command" else (sys.stdin.read(), "<stdin>")
        exec(compile(source, name, "exec", dont_inherit=True), {"__name__": "__main__"})
