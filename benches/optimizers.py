"""Count what CPython's optimizer and ours leave of the same traces: `optimizers.py [--verbose] [SCRIPT...]`.

Each script runs in the test host, under CPython's JIT. When CPython's recorder has finished one round of a loop, the
process forks. The parent gives the trace to CPython's optimizer. The child gives that trace, and no other, to uoplift,
and runs on for a moment. docs/embedding.md says what is counted.
"""

import _opcode
import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path
from types import CodeType

import common

ROOT = Path(__file__).resolve().parents[1]
KINDS = ("guards", "validity checks", "reference counts", "allocations")
Counts = Counter[str]

# The callees that the trace goes into are inlined, whatever their size.
OPTIONS = ("eager", "log=ir", "max_inline_size=1000000", "max_inline_depth=32")
CHILD_SECONDS = 0.3

# Lower bounds: CPython's other uops count references and allocate inside their bodies too.
CPYTHON_COUNTS = r"_POP_TOP(_INT|_FLOAT|_UNICODE)?|_LOAD_FAST(_\d)?|_LOAD_CONST(_INLINE)?|_COPY(_\d)?"
CPYTHON_ALLOCATES = r"_BINARY_OP_(ADD|SUBTRACT|MULTIPLY|TRUEDIV)_(INT|FLOAT)|_BUILD_\w+|_ITER_NEXT_RANGE"
OURS = {
    "guards": r"guard|if |\S+ \S+ = load\S* .* else e|\S+\.checked",
    "validity checks": r"\S+ \S+ = is_valid|\S+\.checked",
    "reference counts": r"incref|x?decref|close_slot",
    "allocations": r"\S+ \S+ = (box_int|box_float|store_number|call\.new_)",
}


def optimize_both_ways(script: str, folder: Path) -> None:
    """Runs a script, and writes N.json with CPython's uops and N.ir with our regions for the Nth loop."""
    import host

    seen: set[tuple[CodeType, int]] = set()

    def try_uoplift(frame: int) -> bool:
        os.dup2(os.open(folder / f"{len(seen)}.ir", os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
        host.intercept(lambda *_: False)
        sys._clear_internal_caches()  # which removes CPython's executors
        host.start(*OPTIONS, side_traces=False)
        signal.setitimer(signal.ITIMER_VIRTUAL, CHILD_SECONDS)  # whose signal ends the process
        return host.optimize_with_uoplift(frame)

    def intercept(code: CodeType, offset: int, raw: tuple[str, ...], frame: int) -> bool:
        is_one_round = "_JUMP_TO_TOP" in raw and raw[4] == "_CHECK_PERIODIC" and raw.count(raw[4]) == 1
        if not is_one_round or code.co_filename != script or (code, offset) in seen:
            return host.optimize_with_cpython(frame)
        seen.add((code, offset))
        if not (child := os.fork()):
            return try_uoplift(frame)
        os.waitpid(child, 0)
        if taken := host.optimize_with_cpython(frame):
            line = next(line for start, end, line in code.co_lines() if start <= offset < end)
            (folder / f"{len(seen)}.json").write_text(json.dumps([f"{code.co_qualname}:{line}", uops_at(code, offset)]))
        return taken

    host.intercept(intercept)
    host.record()
    sys.argv[:] = [script]
    exec(compile(Path(script).read_text(), script, "exec"), {"__name__": "__main__"})


def uops_at(code: CodeType, offset: int) -> list[str]:
    try:
        return [re.sub(r"_r\d\d$", "", uop[0]) for uop in _opcode.get_executor(code, offset)]
    except ValueError:
        # A side trace can also be a loop, but is not installed in the code.
        return []


def cpython_round(uops: list[str]) -> Counts | None:
    if "_JUMP_TO_TOP" not in uops:
        return None
    body = uops[1 : uops.index("_JUMP_TO_TOP")]
    header = Path(sysconfig.get_path("include"), "internal", "pycore_uop_metadata.h").read_text()
    guards = set(re.findall(r"\[(_\w+)\] = .*HAS_(?:DEOPT|EXIT|PERIODIC)_FLAG", header))
    rules = zip(KINDS, ("|".join(guards), "_CHECK_VALIDITY", CPYTHON_COUNTS, CPYTHON_ALLOCATES), strict=True)
    return Counter({kind: sum(bool(re.fullmatch(rule, uop)) for uop in body) for kind, rule in rules})


def tally(instructions: str) -> Counts:
    return Counter(
        {kind: len(re.findall(rf"^  (?:{rule})", instructions, re.MULTILINE)) for kind, rule in OURS.items()}
    )


def our_round(log: str) -> str | None:
    """One round of the last region's loop, along the path with the most guards. A peeled round is not in the loop."""
    blocks = dict(re.findall(r"^(b\d+)\b.*\n((?:  .*\n)*)", log.rpartition("uoplift: IR of ")[2], re.MULTILINE))
    order = {name: index for index, name in enumerate(blocks)}
    texts = list(blocks.values())
    successors = [{order[name] for name in re.findall(r"(?:jump|then|else) (b\d+)", text)} for text in texts]
    rounds = []
    for head in {after for index, afters in enumerate(successors) for after in afters if after <= index}:
        paths = {head: [texts[head]]}
        for index in range(head, len(texts)):
            if index in paths:
                worst = max(paths[index], key=lambda path: tally(path)["guards"])
                rounds += [worst] * (head in successors[index])
                for after in successors[index] - {head}:
                    paths.setdefault(after, []).append(worst + texts[after])
    return max(rounds, key=lambda path: tally(path)["guards"], default=None)


def compare(script: Path, host: str, verbose: bool) -> tuple[list[tuple[Counts, Counts]], int]:
    """The counts of each loop for CPython and for us, and the number of loops for which one side has none."""
    pairs, left_out = [], 0
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--run", script.resolve(), folder]
        environment = common.environment(PYTHONPATH=host, PYTHONHASHSEED="0")
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
        for path in sorted(Path(folder).glob("*.json"), key=lambda path: int(path.stem)):
            name, uops = json.loads(path.read_text())
            if not (theirs := cpython_round(uops)):
                continue
            ours = our_round(path.with_suffix(".ir").read_text())
            # A call that was not inlined would hide its callee's guards.
            if ours is None or "run_frame" in ours:
                left_out += 1
            else:
                pairs.append((theirs, tally(ours)))
            if verbose:
                print(
                    f"{script.stem} {name}", theirs, " ".join(uops), tally(ours or ""), ours, sep="\n", file=sys.stderr
                )
    return pairs, left_out


def row(name: str, pairs: list[tuple[Counts, Counts]], left_out: int) -> list[str]:
    sums = (sum(pair[side][kind] for pair in pairs) for kind in KINDS for side in (0, 1))
    return [name, str(len(pairs)), str(left_out), *map(str, sums)]


def main(arguments: list[str]) -> None:
    scripts = [Path(each) for each in arguments if each != "--verbose"]
    scripts = scripts or [*sorted(ROOT.glob("benches/scripts/*.py")), ROOT / "examples/nbody.py"]
    with tempfile.TemporaryDirectory() as host:
        subprocess.run([sys.executable, ROOT / "tests/host/build.py", host], check=True)
        results = {script.stem: compare(script, host, "--verbose" in arguments) for script in scripts}
    results["all"] = [pair for pairs, _ in results.values() for pair in pairs], sum(n for _, n in results.values())
    head = ["script", "loops", "left out", *(title for kind in KINDS for title in (f"{kind}: CPython", "uoplift"))]
    print(common.table(head, [row(name, *result) for name, result in results.items() if any(result)]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        optimize_both_ways(sys.argv[2], Path(sys.argv[3]))
    elif {"-h", "--help"} & set(sys.argv):
        print(__doc__)
    else:
        main(sys.argv[1:])
