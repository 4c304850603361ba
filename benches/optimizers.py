"""Count what CPython's optimizer and ours leave in the same loops: `optimizers.py [SCRIPT...]`.

CPython does not export its optimizer, so each script runs twice: under PYTHON_JIT=1, where the executors are read with
`_opcode.get_executor`, and under `--log=ir`. A loop counts if both compile it as an innermost loop. CPython's has one
path; where ours has several, the one with the most guards is counted.
"""

import _opcode
import dis
import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

ROOT = Path(__file__).resolve().parents[1]
KINDS = ("guards", "reference counts", "allocations")
Loops = dict[int, Counter[str]]
"""By the line of the loop's head."""

# Lower bounds: CPython's other uops count references and allocate inside their bodies too.
CPYTHON_COUNTS = r"_POP_TOP(_INT|_FLOAT|_UNICODE)?|_LOAD_FAST(_\d)?|_LOAD_CONST(_INLINE)?|_COPY(_\d)?"
CPYTHON_ALLOCATES = r"_BINARY_OP_(ADD|SUBTRACT|MULTIPLY|TRUEDIV)_(INT|FLOAT)|_BUILD_\w+|_ITER_NEXT_RANGE"
OURS = {
    "guards": r"guard|if |\S+ \S+ = load\S* .* else e",
    "reference counts": r"incref|x?decref|close_slot",
    "allocations": r"\S+ \S+ = (box_int|box_float|store_number|call\.new_)",
}


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def report_executors(script: str) -> None:
    """Run a script, and print on stderr the uops of each loop. Executors come and go, so it looks again and again."""
    module = compile(Path(script).read_text(), script, "exec")
    jumps = []
    for code in code_objects(module):
        at = {instruction.offset: instruction for instruction in dis.get_instructions(code)}
        loops = (each for each in at.values() if each.opname == "JUMP_BACKWARD")
        jumps += [(code, each.start_offset, at[each.jump_target].positions.lineno) for each in loops]
    found = {}

    def look(*_: object) -> None:
        for code, offset, line in jumps:
            try:
                uops = [re.sub(r"_r\d\d$", "", uop[0]) for uop in _opcode.get_executor(code, offset)]
            except ValueError:
                continue
            if "_JUMP_TO_TOP" in uops:
                found[line] = uops[1 : uops.index("_JUMP_TO_TOP")]

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    sys.argv[:] = [script]
    exec(module, {"__name__": "__main__"})
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(json.dumps(found), file=sys.stderr)


def stderr_of(arguments: list[str], cpython_jit: bool) -> str:
    environment = os.environ | {"PYTHON_JIT": str(int(cpython_jit)), "UOPLIFT": "0"}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
    ).stderr


def cpython_loops(script: str) -> Loops:
    header = Path(sysconfig.get_path("include"), "internal", "pycore_uop_metadata.h").read_text()
    guards = set(re.findall(r"\[(_\w+)\] = .*HAS_(?:DEOPT|EXIT|PERIODIC)_FLAG", header))
    loops = {}
    for line, uops in json.loads(stderr_of([__file__, "--executors", script], True)).items():
        matching = (sum(bool(re.fullmatch(rule, uop)) for uop in uops) for rule in (CPYTHON_COUNTS, CPYTHON_ALLOCATES))
        loops[int(line)] = Counter(dict(zip(KINDS, (sum(uop in guards for uop in uops), *matching), strict=True)))
    return loops


def tally(instructions: str) -> Counter[str]:
    return Counter(
        {kind: len(re.findall(rf"^  (?:{rule})", instructions, re.MULTILINE)) for kind, rule in OURS.items()}
    )


def innermost_loops(region: str, file: str) -> Iterator[tuple[int, Counter[str]]]:
    """The line of each loop of a printed region that has none inside it, and its path with the most guards."""
    blocks = dict(re.findall(r"^(b\d+)\b.*\n((?:  .*\n)*)", region, re.MULTILINE))
    order = {name: index for index, name in enumerate(blocks)}
    texts = list(blocks.values())
    successors = [{order[name] for name in re.findall(r"(?:jump|then|else) (b\d+)", text)} for text in texts]
    heads = {after for index, afters in enumerate(successors) for after in afters if after <= index}
    for head in heads:
        paths, rounds = {head: [tally(texts[head])]}, []
        for index in range(head, len(texts)):
            if index in paths and (index == head or index not in heads):
                worst = max(paths[index], key=lambda path: path["guards"])
                if head in successors[index]:
                    rounds.append(worst)
                for after in successors[index] - {head}:
                    paths.setdefault(after, []).append(worst + tally(texts[after]))
        line = re.search(rf"; {re.escape(file)}:(\d+)", texts[head])
        nests = any(other > head and reaches(other, head, successors) for other in heads & paths.keys())
        if line and rounds and not nests:
            yield int(line[1]), max(rounds, key=lambda path: path["guards"])


def reaches(start: int, goal: int, successors: list[set[int]]) -> bool:
    """Whether there is a way that stays among the blocks from `goal` on."""
    seen: set[int] = set()
    pending = {start}
    while pending:
        seen |= pending
        pending = {after for index in pending for after in successors[index] if after >= goal} - seen
    return goal in seen


def our_loops(script: str) -> Loops:
    regions = stderr_of(["-m", "uoplift", "--log=ir", script], False).split("uoplift: IR of ")
    return dict(loop for region in regions for loop in innermost_loops(region, Path(script).name))


def row(name: str, loops: int, theirs: Counter[str], ours: Counter[str]) -> None:
    print(f"| {name} | {loops} |", *(f"{theirs[kind]} | {ours[kind]} |" for kind in KINDS), flush=True)


def main(scripts: list[str]) -> None:
    print("| script | loops |", *(f"{kind}: CPython | uoplift |" for kind in KINDS))
    print("|---|" + "--:|" * (1 + 2 * len(KINDS)))
    total, all_theirs, all_ours = 0, Counter[str](), Counter[str]()
    for script in scripts:
        both = cpython_loops(script), our_loops(script)
        if common := both[0].keys() & both[1].keys():
            theirs, ours = (sum((loops[line] for line in common), Counter[str]()) for loops in both)
            row(Path(script).stem, len(common), theirs, ours)
            total, all_theirs, all_ours = total + len(common), all_theirs + theirs, all_ours + ours
    row("all", total, all_theirs, all_ours)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--executors"]:
        report_executors(sys.argv[2])
    else:
        paths = sys.argv[1:] or [*sorted(ROOT.glob("benches/scripts/*.py")), ROOT / "examples/nbody.py"]
        main([str(Path(path).resolve()) for path in paths])
