"""What reads reference counts must work under the JIT as it does in the interpreter."""

import pytest

import harness

# A copy is made while the old string is alive, so it has another address. One that grows in place seldom moves.
GROWING = """
import asyncio

ROUNDS, addresses = 6000, []
{}
text = grow()
print(len(text), sum(old != new for old, new in zip(addresses, addresses[1:])) < len(addresses) / 4)
"""

SHAPES = {
    "nested_loop": """
def grow():
    text = "x" * 200_000
    for _ in range(ROUNDS):
        for _ in range(3):
            text += "a"
            addresses.append(id(text))
        text += "b"
        addresses.append(id(text))
    return text
""",
    "coroutine": """
async def main():
    text = "x" * 200_000
    for _ in range(ROUNDS):
        await asyncio.sleep(0)
        text += "line"
        addresses.append(id(text))
    return text

def grow():
    return asyncio.run(main())
""",
    "after_other_classes": """
def add(make, items):
    total = make()
    for item in items:
        total += item
        addresses.append(id(total))
    return total

def grow():
    for zero in 0, 0.0, [], 0j, bytearray(), 2**70, (), b"":
        add(lambda: zero, [zero] * 100)
    addresses.clear()
    return add(lambda: "x" * 200_000, ["ab"] * ROUNDS)
""",
    "after_not_appending": """
def add(size, appends, rounds):
    text, other = "x" * size, "y" * 3
    for _ in range(rounds):
        text = (text if appends else other) + "ab"
        addresses.append(id(text))
    return text

def grow():
    add(10, False, 100)
    addresses.clear()
    return add(200_000, True, ROUNDS)
""",
    "across_exits": """
def grow(size=200_000):
    text = "x" * size
    for value in [1] * 100 + [1, 2.5, 2**70, True, 1j] * (ROUNDS // 5):
        text += str(value + 1)
        addresses.append(id(text))
    return text
""",
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("options", [(), ("--stress-exits",)], ids=["eager", "stress"])
def test_a_string_grows_in_place(shape, options, tmp_path):
    script = tmp_path / "program.py"
    script.write_text(GROWING.format(SHAPES[shape]))
    expected, actual = harness.python(script), harness.jit("--eager", *options, script)
    # Whether the interpreter appends in place depends on what it first saw at the site.
    expected.stdout = expected.stdout.replace("False", "True")
    harness.assert_same(actual, expected)
    assert "_BINARY_OP_INPLACE_ADD_UNICODE" in actual.stats["uops"]
    assert harness.regions_run(actual.stats, file=script)


@pytest.mark.parametrize("option", ["--stress-exits", "--disable=borrow", "--max-inline-depth=0", "--disable=track"])
def test_counts_are_the_interpreters_however_the_code_is_compiled(option):
    program = harness.ROOT / "tests" / "conformance" / "reference_counts.py"
    actual = harness.jit("--eager", option, program, "400")
    harness.assert_same(actual, harness.python(program, "400"))
    assert len(harness.regions_run(actual.stats, file=program)) > 20
