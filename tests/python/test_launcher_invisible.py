"""`python -m uoplift X` cannot be told from `python X`."""

import os
import py_compile
import re
import zipfile

import pytest

import harness

# Prints what a program can see of how it was started.
PROBE = """\
names = list(globals())
import os, sys, traceback
print(names, __name__, __doc__, __package__, type(__builtins__), globals().get("__file__"))
print(getattr(__loader__, "__name__", type(__loader__)), __spec__ and (__spec__.name, __spec__.origin))
print(vars(sys.modules["__main__"]) is globals(), sys.exception(), sys.flags, sys.warnoptions, sys._xoptions)
print(ascii(sys.argv), sys.path)
print([(frame.filename, frame.name) for frame in traceback.extract_stack()])
def headroom(depth):
    try:
        return headroom(depth + 1)
    except RecursionError:
        return depth
print(headroom(0))
"""

ENDINGS = {
    "normal": "print('done')",
    "status": "raise SystemExit(3)",
    "message": "import sys; sys.exit('giving up')",
    "exception": "def f():\n    return 1 / 0\nf()",
    "syntax": "def f(:",
    "interrupt": "raise KeyboardInterrupt",
    "signal": "import signal; signal.raise_signal(signal.SIGINT)",
    "excepthook": "import sys\nsys.excepthook = lambda *a: print(sys._getframe().f_back, a[2].tb_frame.f_back)\n1 / 0",
    "warning": "import warnings; warnings.warn('from above', stacklevel=2)",
    "atexit": "import atexit, sys; atexit.register(lambda: print(sys._getframe().f_back))",
    "thread": "import threading as t; t.Thread(target=lambda: print(t.main_thread().join())).start()",
    "finalizers": (
        "import os\nclass Loud(str):\n    def __del__(self, write=os.write):\n        write(1, self.encode())\n"
        "b, _a, c = Loud('b'), Loud('a'), Loud('c')\nkept = open(1, 'w', closefd=False)\nkept.write('unflushed')"
    ),
    "profiler": "import sys; sys.setprofile(lambda frame, event, _: print(event, frame.f_code.co_name))",
    "no-stdout": "import os; print('lost', end=''); os.close(1)",
}


def assert_invisible(*words, flags=(), options=(), **how):
    expected = harness.python(*flags, *words, **how)
    assert harness.python(*flags, "-m", "uoplift", *options, *words, **how) == expected
    return expected


@pytest.fixture
def folder(tmp_path):
    """A directory with the probe in each form that Python can run."""
    for name in ("probe.py", "-dash.py", "sub/probe.py", "sub/__main__.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(PROBE)
    (tmp_path / "sub/__init__.py").write_text("import sys; print(sys.argv)")
    (tmp_path / "empty").mkdir()
    (tmp_path / "link.py").symlink_to("sub/probe.py")
    py_compile.compile(tmp_path / "probe.py", tmp_path / "compiled.pyc")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", PROBE)
    return tmp_path


PROGRAMS = {
    "script": ["probe.py"],
    "dots": ["./sub/../sub/probe.py"],
    "link": ["link.py"],
    "pyc": ["compiled.pyc"],
    "after-dashes": ["--", "-dash.py"],
    "directory": ["sub"],
    "zip": ["app.zip"],
    "module": ["-m", "probe"],
    "module-attached": ["-mprobe"],
    "package": ["-m", "sub"],
    "command": ["-c", PROBE],
    "command-attached": ["-c" + PROBE],
    "stdin": ["-"],
}


@pytest.mark.parametrize("words", PROGRAMS.values(), ids=PROGRAMS)
def test_each_kind_of_program(folder, words):
    arguments = ["--eager", "-m", "--", "", "two words", "é", os.fsdecode(b"\xff")]
    assert assert_invisible(*words, *arguments, cwd=folder, stdin=PROBE).status == 0


@pytest.mark.parametrize("kind", ["script", "module", "command"])
def test_eager_mode(folder, kind):
    assert_invisible(*PROGRAMS[kind], options=["--eager"], cwd=folder)


def test_absolute_path_and_current_directory(folder):
    assert assert_invisible(folder / "probe.py").status == 0
    assert assert_invisible(".", cwd=folder / "sub").status == 0


@pytest.mark.parametrize("kind", ["script", "directory", "module", "command"])
@pytest.mark.parametrize("flags", [["-I"], ["-P"], ["-OO", "-W", "error", "-X", "dev"]], ids=" ".join)
def test_interpreter_flags(folder, flags, kind):
    assert_invisible(*PROGRAMS[kind], flags=flags, cwd=folder)


def test_the_directory_stays_on_the_path_if_the_user_put_it_there(folder):
    assert_invisible("sub/probe.py", flags=["-P"], cwd=folder, env={"PYTHONPATH": str(folder)})
    assert_invisible("sub/probe.py", cwd=folder, env={"PYTHONPATH": str(folder)})


@pytest.mark.parametrize("start", [["-Pm", "uoplift"], ["-Pmuoplift"], ["-P", "-muoplift"]], ids=" ".join)
@pytest.mark.parametrize("env", [{}, {"PYTHON_JIT": "1"}], ids=["attached", "declined"])
def test_flags_that_share_a_word_with_dash_m(folder, start, env):
    expected = harness.python("-P", "probe.py", cwd=folder, env=env)
    assert harness.python(*start, "probe.py", cwd=folder, env=env).stdout == expected.stdout


@pytest.mark.parametrize("source", ENDINGS.values(), ids=ENDINGS)
@pytest.mark.parametrize("kind", ["script", "module", "command"])
def test_each_way_to_end(tmp_path, kind, source):
    (tmp_path / "probe.py").write_text(source)
    words = ["-c", source] if kind == "command" else PROGRAMS[kind]
    assert_invisible(*words, options=["--stats-json", "stats.json"], cwd=tmp_path)
    assert (tmp_path / "stats.json").exists()


@pytest.mark.parametrize("words", [["missing.py"], ["empty"], [""], ["-m", "missing"], ["-m", "probe.py"]], ids=repr)
def test_nothing_to_run(folder, words):
    assert assert_invisible(*words, cwd=folder).status != 0


@pytest.mark.parametrize("source", ["x = 42", "x = 42; raise SystemExit(3)"])
def test_inspecting_afterwards(tmp_path, source):
    (tmp_path / "script.py").write_text(source)
    env = {"PYTHON_HISTORY": str(tmp_path / "history")}
    result = assert_invisible("script.py", flags=["-i"], cwd=tmp_path, env=env, stdin="print(x, list(globals()))\n")
    assert result.stdout.startswith("42")


def test_names_from_sitecustomize_stay(folder):
    (folder / "empty/sitecustomize.py").write_text("import sys; sys.modules['__main__'].main = 1")
    result = assert_invisible("probe.py", cwd=folder, env={"PYTHONPATH": str(folder / "empty")})
    assert "'main'" in result.stdout


def test_a_deleted_working_directory(folder):
    start = "import os, sys; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone'); os.execv(sys.executable, {})"
    plain, launched = (
        harness.python("-c", start.format(f"[sys.executable, *{words}, {str(folder / 'probe.py')!r}]"), cwd=folder)
        for words in ([], ["-m", "uoplift"])
    )
    assert launched == plain


def test_spawned_workers_find_the_script():
    harness.compare(
        """
        import multiprocessing

        def square(x):
            return x * x

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(square, range(5)))
        """,
        options=(),
    )


def test_start_up_imports_little_and_happens_once():
    def imported(*words):
        log = harness.python("-X", "importtime", *words, "-c", "pass").stderr
        return re.findall(r"\| +(\S+)$", log, re.MULTILINE)

    modules = imported("-m", "uoplift")
    assert modules.count("site") == 1
    assert not {"argparse", "json", "typing", "re", "enum", "collections"} & set(modules) - set(imported())
