"""The locals of a wide function that stay in its frame behave as the interpreter's do."""

import textwrap

import pytest

import harness

NOISY = """
import sys
class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): print("gone", self.name, sys._getframe(1).f_code.co_name)
"""

BODIES = {
    "a box that is shared is not overwritten": """
        a, kept = 0.5, []
        for i in range(n):
            b = a
            if i % 3 == 0: kept.append(a)
            a = a + 1.5
            c, a = a, a * 2.0 - a
            print(a, b, c)
        return kept
    """,
    "a constant's box is not overwritten": """
        for i in range(n):
            a, b = 1.25, 123456
            print(a, b)
            a = a + i
            b = b + i
    """,
    "a number replaces anything": """
        for i in range(n):
            a = (Noisy(i), 1.5 * i, 5000 + i, 2**70 + i, None, True)[i % 6]
            a = i * 400 if i & 8 else i * 0.5
            print(a)
    """,
    "values die in order": """
        a = b = c = None
        for i in range(n):
            a, b = Noisy(("a", i)), Noisy(("b", i))
            c = a if i & 1 else Noisy(("c", i))
            del a
            print("round", i)
    """,
    "a local may be unbound": """
        for i in range(n):
            if i % 7: a = i * 1.5
            try:
                print(a, [a for a in range(2)], a)
                del a
            except UnboundLocalError as error:
                print(error)
    """,
    "foreign code reads and writes them": """
        a = 1.5
        for i in range(n):
            a = a + 1.0
            [*map(exec, ["frame = sys._getframe(1); print(frame.f_locals['a'])"], [globals()])]
            if i == 20: sys._getframe().f_locals["a"] = 7
        return a
    """,
    "a string grows in place": """
        text, moves = "x" * 5000, 0
        for i in range(n):
            before = id(text)
            text += "a"
            moves += id(text) != before
        return len(text), moves < n // 2
    """,
    "a generator keeps them": """
        a, b = 0.5, Noisy("b")
        for i in range(n):
            a += (yield a) or 1
        return a
    """,
}


@pytest.mark.parametrize("name", BODIES)
def test_untracked_locals(name):
    padding = "".join(f"v{k} = n + {k}.5; " for k in range(70))
    # The padding is used more than anything else, and evenly, so that nothing stands out to be tracked.
    body = textwrap.dedent(BODIES[name]).replace("for i in range(n):", f"for i in range(n):\n    {padding * 2}", 1)
    call = "print([*wide(40)])" if "yield" in body else "print(wide(40))"
    stats = harness.compare(f"{NOISY}def wide(n):{textwrap.indent(body, '    ')}\nfor _ in range(4): {call}\n")
    assert harness.regions_run(stats, function="wide") and stats["rules"]["store_untracked"]
