"""Keeping code interpreted, compiling on request, and the kill switch."""

import json
import textwrap

import pytest

import harness
from command import script

# Only `halve` divides and only `halves` multiplies floats, so the uops show whether they were compiled or inlined.
LIBRARY = """
    def halve(x):
        return x / 2.0
    def halves(n):
        for i in range(n):
            yield float(i) * 0.5
"""
CALLER = """
    def hot():
        for i in range(300):
            halve(1.0), sum(halves(3)), list(map(halve, (1.0, 2.0)))
            for half in halves(3):
                pass
    hot()
"""
IS_ON = "import uoplift; print(uoplift.is_enabled())"


def compiled(stats):
    """Which of the three functions above are in some region."""
    inlined = {"halve": "DIVIDE", "halves": "MULTIPLY"}
    found = {name for name, part in inlined.items() if any(part in uop for uop in stats["uops"])}
    return found | {region["function"] for region in harness.regions_run(stats)} & {"hot", *inlined}


def run(source, *flags, **how):
    result = harness.jit(*flags, "-c", textwrap.dedent(source), **how)
    assert (result.status, result.stderr) == (0, "")
    return result


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    script(tmp_path, LIBRARY, "shop/tax.py")
    script(tmp_path, "from shop.tax import *\n" + textwrap.dedent(CALLER), "app.py")
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], {"hot", "halve", "halves"}),
        (["--exclude=shop"], {"hot"}),
        (["--exclude", "shop.*:halve"], {"hot", "halves"}),
        (["--exclude=shop.tax:halves", "--exclude=app"], {"halve"}),
        (["--exclude=sho,tax"], {"hot", "halve", "halves"}),
        (["--include=__main__"], {"hot"}),
        (["--include=shop", "--exclude=*:halve"], {"halves"}),
    ],
    ids=lambda value: repr(sorted(value)),
)
def test_patterns_keep_code_from_being_compiled_or_inlined(shop, flags, expected):
    stats = harness.jit("--eager", *flags, "app.py", cwd=shop).stats
    assert compiled(stats) == expected
    assert ("excluded" in stats["left_interpreted"]) == (len(expected) < 3)


def test_a_pattern_is_a_variable_and_a_keyword_too(shop):
    assert compiled(harness.jit("--eager", "app.py", cwd=shop, env={"UOPLIFT_EXCLUDE": "shop"}).stats) == {"hot"}
    source = "import uoplift; uoplift.enable(eager=True, exclude=['shop:halve', 'app']); import app"
    assert compiled(run(source, cwd=shop).stats) == {"halves"}


def test_a_path_is_refused_as_a_pattern():
    result = harness.jit("--exclude=shop/tax.py", "-c", "pass")
    assert result.status == 2 and "shop.tax" in result.stderr


@pytest.mark.parametrize("decorator", ["@uoplift.interpreted", "@uoplift.interpreted()"])
def test_the_decorator(decorator):
    source = "import uoplift\n" + textwrap.dedent(LIBRARY).replace("def ", f"{decorator}\ndef ")
    assert compiled(harness.compare(source + textwrap.dedent(CALLER))) == {"hot"}


def test_the_decorator_reaches_through_wrappers_and_into_classes_and_leaves_callees_alone():
    source = """
        import functools, uoplift
        def callee(x):
            for i in range(3): pass
        class Unrelated:
            def method(self):
                for i in range(3): pass
        @uoplift.interpreted
        class Marked:
            other = Unrelated
            @property
            def value(self):
                return sum(i for i in range(3)), callee(1)
            @staticmethod
            def static():
                for i in range(3): pass
        @uoplift.interpreted
        @functools.lru_cache(0)
        def wrapped():
            "Its docstring."
            for i in range(3): pass
        for _ in range(50):
            Marked().value, Marked.static(), wrapped(), Marked.other().method()
        print(wrapped.__doc__, wrapped.__name__, Marked.static.__doc__)
    """
    functions = {region["function"] for region in harness.regions_run(harness.compare(source), file="program.py")}
    assert functions == {"<module>", "callee", "Unrelated.method"}


def test_the_decorator_takes_a_function_out_of_code_that_is_already_compiled():
    source = """
        import uoplift
        def halve(x):
            return x / 2.0
        def hot():
            for i in range(5000):
                halve(1.0)
        def guard_failures():
            exits = uoplift.stats()["exits"]
            return exits.get("guard_failed", 0) + sum(uoplift.stats()["discarded"].values())
        hot()
        assert uoplift.stats()["regions_compiled"]
        before = guard_failures()
        assert uoplift.interpreted(halve) is halve
        hot()
        assert guard_failures() > before and uoplift.stats()["left_interpreted"]["excluded"]
        try:
            uoplift.interpreted(len)
        except TypeError as error:
            print(error)
    """
    assert "written in Python" in run(source, "--eager", "--include=__main__").stdout


def test_a_block_holds_compiled_code_back_and_keeps_it():
    source = """
        import uoplift
        def old():
            for i in range(100): pass
        def new():
            for i in range(100): pass
        def runs():
            regions = uoplift.stats()["regions"]
            return [sum(it["runs"] for it in regions if it["function"] == name) for name in ("old", "new")]
        def inlines():
            for i in range(200):
                if i > 100:
                    with uoplift.interpreted():
                        counted.append(uoplift.stats()["native_instructions"])
                        old()
                        counted.append(uoplift.stats()["native_instructions"])
        counted = []
        inlines()
        assert counted[0] > 0 and counted[::2] == counted[1::2]
        for _ in range(9):
            old()
        try:
            with uoplift.interpreted():
                before = runs()
                with uoplift.interpreted():
                    old(), new()
                old(), new()
                assert runs() == before and before[0] > 0 == before[1]
                raise KeyError
        except KeyError:
            old(), new()
        assert all(now > then for now, then in zip(runs(), before)) and not uoplift.stats()["discarded"]
    """
    run(source, "--eager", "--count-instructions", "--include=__main__")


def test_compile_now_leaves_a_forked_child_nothing_to_compile():
    """So high a payback is never reached, so nothing is compiled unasked."""
    source = """
        import os, uoplift
        def hot(n):
            for i in range(n):
                i * i
        def runs():
            return sum(it["runs"] for it in uoplift.stats()["regions"] if it["function"] == "hot")
        while not uoplift.stats()["steps_recorded"]:
            hot(2000)
        assert not uoplift.stats()["regions"]
        assert uoplift.compile_now() == uoplift.stats()["regions_compiled"] > 0
        if os.fork() == 0:
            hot(100)
            os._exit(runs() == 0)
        assert os.wait()[1] == 0 and runs() == 0
    """
    parent, child = run(source, "--payback=100000", "--include=*:hot").stats["processes"]
    assert harness.regions_run(child, function="hot") and child["regions_compiled"] == 0 < parent["regions_compiled"]


@pytest.mark.parametrize("value", ["0", "off", " False ", "NO"])
def test_the_kill_switch_beats_the_launcher_and_enable(value):
    source = "import sys, uoplift as u; print(u.enable(eager=True), u.compile_now(), 'uoplift._native' in sys.modules)"
    result = harness.jit("--eager", "-c", source, env={"UOPLIFT": value})
    assert (result.stdout, result.stderr, result.stats["regions_compiled"]) == ("False 0 False\n", "", 0)


def test_new_children_stay_off_after_disable_until_enable(tmp_path):
    source = f"""
        import json, multiprocessing, subprocess, sys, uoplift
        def tell():
            sys.exit(uoplift.is_enabled())
        def children():
            workers = [multiprocessing.get_context(it).Process(target=tell) for it in ("fork", "spawn", "forkserver")]
            commands = [[], ["-m", "uoplift"]]
            outputs = [subprocess.check_output([sys.executable, *it, "-c", {IS_ON!r}]) for it in commands]
            return [it.start() or it.join() or it.exitcode for it in workers] + [b"True" in it for it in outputs]
        if __name__ == "__main__":
            multiprocessing.get_context("forkserver").Process(target=tell).start()
            uoplift.disable()
            off = children()
            print(json.dumps([uoplift.enable(), off, children()]))
    """
    result = harness.jit(script(tmp_path, source))
    assert json.loads(result.stdout) == [True, [0] * 5, [1] * 5], result.stderr
