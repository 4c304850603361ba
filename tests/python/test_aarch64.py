"""aarch64 code, run by an emulator inside the x86-64 interpreter, gives the interpreter's results."""

import platform
import re
import subprocess
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

import harness
from tools.difftest.generator import generate
from tools.difftest.modes import MODES
from tools.difftest.rules import FEATURES
from tools.difftest.runner import Runner, compare

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator's host is x86-64")

PROGRAMS = sorted((harness.ROOT / "tests" / "conformance").glob("*.py"))


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    """The library to preload."""
    unicorn = Path(find_spec("unicorn").origin).parent
    library = tmp_path_factory.mktemp("emulator") / "emulator.so"
    source = harness.ROOT / "tests" / "emulator" / "emulator.c"
    flags = ["-O2", "-shared", "-fPIC", f"-I{unicorn}/include", f"-Wl,-rpath,{unicorn}/lib"]
    subprocess.run(["cc", *flags, source, unicorn / "lib" / "libunicorn.so.2", "-o", library], check=True)
    return str(library)


def regions_entered(log):
    return sum(int(line.split()[1]) for line in log.read_text().splitlines())


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_conformance(emulator, program, tmp_path):
    log = tmp_path / "log"
    result = harness.jit("--eager", program, env={"LD_PRELOAD": emulator, "EMULATOR_LOG": str(log)})
    harness.assert_same(result, harness.python(program))
    assert regions_entered(log) > 0


def test_random_regions_of_every_op(emulator, tmp_path):
    """The Rust tests in `machine_code`: of ops, whose oracle is their evaluator, and of the entry stub."""
    built = [path for path in harness.ROOT.glob("target/release/deps/rust-*") if not path.suffix]
    if not built:
        pytest.skip("`cargo test --release` has not built the Rust tests")
    log = tmp_path / "log"
    environment = harness.environment({"LD_PRELOAD": emulator, "EMULATOR_LOG": str(log)})
    newest = max(built, key=lambda path: path.stat().st_mtime)
    subprocess.run([newest, "machine_code", "--include-ignored", "--test-threads=1"], env=environment, check=True)
    assert regions_entered(log) > 10_000


def instruction_names():
    """A pattern for how each kind of instruction is printed, from its declaration. Ops have their own test."""
    declaration = re.search(r"(?s)pub enum Kind \{(.*?)\n\}", (harness.ROOT / "src/compiler/ir/inst.rs").read_text())[1]
    kinds = set(re.findall(r"(?m)^    ([A-Z]\w+)", declaration)) - {"Nop", "Drop", "Holds", "Op", "CountInstruction"}
    names = {re.sub(r"(?<=.)([A-Z])", r"_\1", kind).lower() for kind in kinds}
    by_number = {"box": "box", "unbox": "unbox", "store_number": "store", "store_slot_number": "store_slot"}
    return names - by_number.keys() | {f"{stem}_{number}" for stem in by_number.values() for number in ("int", "float")}


# The generator seldom calls so many things from one place that the call is compiled as a call of anything.
ANY_CALL = """
for i in range(50):
    for f in (abs, str, int, float, repr, bool, hex, round, lambda x: x, lambda x, y=1: x + y):
        print(f(i))
"""
SCALARS = """
import numpy as np
for x in np.arange(50.0):
    print(x * x + 1, np.float32(x) / 3)
"""


def test_generated_programs_with_every_kind_of_instruction(emulator):
    missing, regions, with_exits = instruction_names(), 0, 0
    # The emulated processor does not follow the floating-point mode of the host.
    features = set(FEATURES) - {"rounding"}
    with Runner({"LD_PRELOAD": emulator}) as runner:
        for seed in range(-2, 150):
            mode = MODES[("stress", "eager", "parts", "stress", "eager", "no-track")[seed % 6]]
            source = (SCALARS, ANY_CALL)[seed] if seed < 0 else generate(seed, mode, features).source
            outcomes = runner.both(source, replace(mode, options=mode.options | {"log": "ir"}) if missing else mode)
            if not outcomes:
                continue
            expected, actual = outcomes
            if missing:
                missing -= set(re.findall(r"(?m)^  (?:v\d+: \S+ = )?([a-z_]+)", actual.stderr))
                actual = replace(actual, stderr=expected.stderr)
            assert compare(expected, actual) is None, source
            ran = harness.regions_run(actual.stats)
            regions, with_exits = regions + len(ran), with_exits + sum(bool(region["exits"]) for region in ran)
    assert not missing
    assert regions >= 1000
    assert with_exits >= 500
