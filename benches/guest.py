"""Measure what the JIT takes from the process: how long it holds up `fork`, exit and Ctrl-C, and address space.

The program keeps making long functions hot, so the compiler is at work most of the time, and each event comes at a
random moment. Times are by the wall clock, so they need an idle machine. Exit and Ctrl-C last until the process
is gone.
"""

import argparse
import random
import signal
import statistics
import subprocess
import sys
import time

import common

PROGRAM = """
import os, sys, time

def long_function(length):
    body = "".join(f"        x = x * 3 + {k} & 0xFFFF if x & {1 << k % 9} else x + 1\\n" for k in range(length))
    names = {}
    exec(f"def long():\\n    x = 1\\n    for _ in range(50):\\n{body}    return x", names)
    return names["long"]

event, seconds = sys.argv[1], float(sys.argv[2])
functions = [long_function(length) for length in (20, 50, 100, 150, 200, 250, 300, 350)]
end = time.monotonic() + seconds
try:
    print("ready", flush=True)
    while event == "Ctrl-C" or time.monotonic() < end:
        for function in functions:
            function()
except KeyboardInterrupt:
    sys.exit()
if event == "fork":
    start = time.monotonic()
    if not os.fork():
        os._exit(0)
    print(time.monotonic() - start)
    os.wait()
elif event == "exit":
    print(time.monotonic())
else:
    print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmPeak:")))
"""
SMALL_PROGRAM = """
total = 0
for i in range(10**7):
    total += i
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmPeak:")))
"""
ENGINES = {
    "interpreter": [sys.executable],
    "uoplift": [sys.executable, "-m", "uoplift", "--payback=0", "--loop-threshold=50", "--compile-share=100"],
}


def held_up(engine: list[str], event: str, delay: float) -> float:
    """The seconds that the event takes, `delay` seconds into the program's work."""
    command = [*engine, "-c", PROGRAM, event, str(delay)]
    with subprocess.Popen(command, env=common.environment(), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        process.stdout.readline()
        if event == "Ctrl-C":
            time.sleep(delay)
            start = time.monotonic()
            process.send_signal(signal.SIGINT)
            process.wait()
            return time.monotonic() - start
        figure = float(process.stdout.readline())
        process.wait()
        return figure if event == "fork" else time.monotonic() - figure


def peak_megabytes(engine: list[str], *arguments: str) -> float:
    output = subprocess.check_output([*engine, "-c", *arguments], env=common.environment(), text=True)
    return int(output.split()[-1]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=common.positive, default=30, help="processes of each kind (default 30)")
    rounds = parser.parse_args().rounds
    figures: dict[str, list[float]] = {}
    for event in ("fork", "exit", "Ctrl-C"):
        delays = [random.uniform(0.05, 0.4) for _ in range(rounds)]
        times = [[held_up(engine, event, delay) * 1e3 for delay in delays] for engine in ENGINES.values()]
        figures[f"{event}, median ms"] = [statistics.median(each) for each in times]
        figures[f"{event}, longest ms"] = [max(each) for each in times]
    for name, arguments in (("one loop", [SMALL_PROGRAM]), ("long functions", [PROGRAM, "memory", "2"])):
        figures[f"peak address space, {name}, MB"] = [peak_megabytes(each, *arguments) for each in ENGINES.values()]
    rows = [[name, f"{plain:.1f}", f"{ours:.1f}", f"{ours - plain:+.1f}"] for name, (plain, ours) in figures.items()]
    print(common.table(["", *ENGINES, "added"], rows))
    print(f"\n- {common.machine()}.")


if __name__ == "__main__":
    main()
