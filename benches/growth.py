"""Measure how the compiler's time and memory grow when a loop, or a trace file, is made ten times as large.

A program runs until its kernel has been compiled. Its figures are the CPU time of the dearest compilation, and what the
process has added to its resident size at the peak. Those of a trace file are of `uoplift asm` as a whole process, less
what that takes for the smallest file. The status is 1 if something that is not declined grows more than fifteenfold.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import common
from growth_shapes import PROGRAMS, TRACES, Shape

FACTOR, MOST_GROWTH = 10, 15
PROGRAM_NOISE, PROCESS_NOISE = (2.0, 1.0), (20.0, 5.0)
"""Smaller times and sizes count as this much, since they say more of the measuring than of the compiler. The figures of
a trace file are differences between processes, which are coarser."""

DRIVER = """
import re, sys, time, uoplift
def megabytes(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1000
exec(compile(open(sys.argv[1]).read(), "kernel.py", "exec"))
uoplift.enable(payback=0, loop_threshold=20, exit_threshold=1 << 30, patience=int(sys.argv[2]), compile_share=100,
               max_trace_length=1 << 20, max_memory="4G", log="events")
def is_done(function):
    stats = uoplift.stats()
    return "too_complex" in stats["left_interpreted"] or any(it["function"] == function for it in stats["regions"])
def warm_up():
    for i in range(100_000): i * 0.5
while not is_done("warm_up"):
    warm_up()
with open("/proc/self/clear_refs", "w") as peak:
    peak.write("5")
before = megabytes("VmRSS")
while not is_done("kernel"):
    kernel(3000)
    time.sleep(0.01)
print(megabytes("VmHWM") - before)
"""
COMPILED = re.compile(r"(compiled|declined) region \d+, loop kernel .* in ([\d.]+)(µs|ms|s)")
MILLISECONDS = {"µs": 1e-3, "ms": 1.0, "s": 1e3}


class Cost(NamedTuple):
    milliseconds: float
    megabytes: float
    declined: bool


def compile_program(path: Path, size: int) -> Cost:
    command = [sys.executable, "-c", DRIVER, str(path), str(100 * size)]
    done = subprocess.run(command, env=common.environment(), capture_output=True, text=True, check=True, timeout=120)
    time, verdict = max((float(it[1]) * MILLISECONDS[it[2]], it[0]) for it in COMPILED.findall(done.stderr))
    return Cost(time, float(done.stdout), verdict == "declined")


def assemble(path: Path) -> Cost:
    command = [str(Path(sys.executable).with_name("uoplift")), "asm", str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        complaint = child.stderr.read() if child.stderr else ""
        _, status, usage = os.wait4(child.pid, 0)
    if status and "too complex" not in complaint:
        sys.exit(f"{path.name}: {complaint}")
    return Cost((usage.ru_utime + usage.ru_stime) * 1e3, usage.ru_maxrss / 1e3, bool(status))


def measure(shape: Shape, size: int, rounds: int, folder: Path) -> Cost:
    path = folder / shape.__name__
    path.write_text(shape(size))
    is_program = shape in PROGRAMS.values()
    costs = [compile_program(path, size) if is_program else assemble(path) for _ in range(rounds)]
    return Cost(min(it.milliseconds for it in costs), min(it.megabytes for it in costs), costs[0].declined)


def main() -> None:
    shapes = PROGRAMS | TRACES
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=shapes, metavar="SHAPE", help=", ".join(shapes))
    parser.add_argument("--size", type=common.positive, default=50, help="of the smaller program (default 50)")
    parser.add_argument("--trace-size", type=common.positive, default=1000, help="of the smaller file (default 1000)")
    parser.add_argument("--rounds", type=common.positive, default=3, help="of which the best counts (default 3)")
    options = parser.parse_args()
    rows, worst = [], 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        start_up = measure(TRACES["deep_stack"], 1, options.rounds, folder)
        for name in options.names or shapes:
            size, fixed = (options.size, Cost(0, 0, False)) if name in PROGRAMS else (options.trace_size, start_up)
            small, large = (measure(shapes[name], size * factor, options.rounds, folder) for factor in (1, FACTOR))
            row = [name, str(size)]
            for index, noise in enumerate(PROGRAM_NOISE if name in PROGRAMS else PROCESS_NOISE):
                before, after = (max(cost[index] - fixed[index], noise) for cost in (small, large))
                row += [f"{before:.0f}", f"{after:.0f}", "declined" if large.declined else f"{after / before:.1f}x"]
                worst = max(worst, 0 if large.declined else after / before)
            rows.append(row)
    print(common.table(["shape", "size", "ms", "at 10x", "growth", "MB", "at 10x", "growth"], rows))
    print(f"\n- {common.machine()}.")
    sys.exit(worst > MOST_GROWTH)


if __name__ == "__main__":
    main()
