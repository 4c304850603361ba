"""Records the kernels' traces, puts each through `opt`, both `asm` targets and `replay`, and counts the outcomes."""

import argparse
import collections
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import installs
import side_by_side

UOPLIFT = [sys.executable, "-c", "import sys, uoplift._cli; sys.exit(uoplift._cli.main())"]


def record(bench: side_by_side.Bench, folder: Path) -> None:
    program = side_by_side.find_benchmarks([]) / f"bm_{bench.program}" / "run_benchmark.py"
    job = {"program": str(program), "args": bench.args, "name": bench.name, "loops": bench.loops, "setup": ""}
    job |= {"out": "/dev/null", "warmup_s": 0, "measure_s": 0}
    command = [*UOPLIFT, "record", "-o", folder, side_by_side.CHILD, json.dumps(job)]
    env = os.environ | {"PYTHONPATH": str(installs.packages("pyperformance"))}
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=env)


def results(folder: Path, *command: str) -> list[dict]:
    done = subprocess.run([*UOPLIFT, *command, "--json", folder], stdout=subprocess.PIPE, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help="default: all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the traces here, and reuse those that are there")
    options = parser.parse_args()
    totals: collections.Counter[str] = collections.Counter()
    reasons: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for bench in side_by_side.KERNELS:
            if options.kernels and bench.label not in options.kernels:
                continue
            folder = (options.keep or Path(scratch)) / bench.label
            if not folder.exists():
                record(bench, folder)
            counts = collections.Counter(traces=len(list(folder.glob("*.trace"))))
            if counts["traces"]:
                counts["opt"] = len(results(folder, "opt"))
                for target in ("x86_64", "aarch64"):
                    counts[target] = len(results(folder, "asm", "--target", target))
                for result in results(folder, "replay"):
                    counts[result["verdict"]] += 1
                    if result["verdict"] == "same":
                        counts["same_with_stand_in_calls"] += bool(result["compared"]["stand_ins_called"])
                    else:
                        reason = result.get("refused") or result.get("fault") or result["compared"]["detail"]
                        reasons[f"{result['verdict']}: {reason}"] += 1
            print(bench.label, dict(counts), flush=True)
            totals += counts
    print("\ntotal", dict(totals))
    for reason, count in reasons.most_common():
        print(f"{count:5}  {reason}")
    sys.exit(any(totals[step] != totals["traces"] for step in ("opt", "x86_64", "aarch64")) or "mismatch" in totals)


if __name__ == "__main__":
    main()
