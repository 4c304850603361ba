"""The half of side_by_side.py that runs inside the engine under test.

Runs one unmodified pyperformance program under a stand-in `pyperf` module,
measures one of the benchmarks it registers, and writes the result as JSON.
Keep it valid Python 3.9 (PyPy) and keep its imports few (they count in RSS).
"""

from __future__ import annotations

import argparse
import json
import os
import runpy
import sys
import time
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

BATCH_S = 0.05  # length of one sample, unless a single iteration takes longer
# An engine is steady once its best batch takes at least this share of the time of its best so far.
STEADY = 0.97


class Done(BaseException):
    """Unwinds the program once the wanted benchmark has been measured."""


def peak_rss_kb() -> int:
    # On Linux ru_maxrss also remembers the parent's size from before exec.
    try:
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM:"))
    except OSError:
        import resource

        rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return rss // 1024 if sys.platform == "darwin" else rss


def cpu_seconds(run: Callable[[int], float], loops: int) -> float:
    """CPU time of the part of run(loops) that the benchmark itself times.

    The benchmarks keep the cheap wall clock (deepcopy reads it every few
    microseconds, and the CPU clock is a system call). Their answer is scaled
    by the CPU/wall ratio of the whole call, which takes out time lost to other
    processes and puts in the work of background compiler threads.
    """
    cpu, wall = time.process_time(), time.perf_counter()
    timed = run(loops)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return max(timed * cpu / wall, 1e-9)


def next_loops(loops: int, took: float) -> int:
    return max(1, min(loops * 10, round(loops * BATCH_S / took)))


def calibrate(run: Callable[[int], float], job: dict) -> dict:
    loops = 1
    while True:
        took = cpu_seconds(run, loops)
        if took >= job["cold_s"] / 3:
            return {"loops": max(1, int(float(format(round(job["cold_s"] * loops / took), ".2g"))))}
        loops *= 2


def measure(run: Callable[[int], float], job: dict) -> dict:
    loops = job["loops"]
    took = cpu_seconds(run, loops)
    result = {"cold_s": took, "process_s": time.process_time(), "rss_kb": peak_rss_kb()}
    spent, best = took, float("inf")

    def batches(seconds: float) -> list:
        """The time of an iteration in each batch."""
        nonlocal loops, took, spent
        times, end = [], spent + seconds
        while not times or spent < end:
            loops = next_loops(loops, took)
            took = cpu_seconds(run, loops)
            spent += took
            times.append(took / loops)
        return times

    if spent < job["warmup_s"]:
        best = min(batches(job["warmup_s"] - spent))
    samples = batches(job["measure_s"])
    # As long as it still gets faster, what has been measured counts as warm-up.
    while min(samples) < STEADY * best and spent < job.get("longest_warmup_s", 0):
        best, samples = min(samples), batches(job["measure_s"])
    result.update(samples_s=samples, rss_end_kb=peak_rss_kb())
    return result


def stand_in(job: dict) -> types.ModuleType:
    class Runner:
        def __init__(self, *_args: object, **_options: object) -> None:
            self.argparser = argparse.ArgumentParser()
            self.metadata = {}
            self.args = None

        def parse_args(self, args: list[str] | None = None) -> argparse.Namespace:
            if self.args is None:
                self.args = self.argparser.parse_args(args)
            return self.args

        def _offer(self, name: str, run: Callable[[int], float]) -> None:
            if name == job["name"]:
                raise Done((measure if job["loops"] else calibrate)(run, job))

        def bench_time_func(self, name: str, func: Callable, *args: object, **_options: object) -> None:
            self._offer(name, lambda loops: func(loops, *args))

        def bench_func(self, name: str, func: Callable, *args: object, **_options: object) -> None:
            def run(loops: int) -> float:
                start = time.perf_counter()
                for _ in range(loops):
                    func(*args)
                return time.perf_counter() - start

            self._offer(name, run)

        def bench_async_func(self, name: str, func: Callable, *args: object, **_options: object) -> None:
            import asyncio

            async def run(loops: int) -> float:
                start = time.perf_counter()
                for _ in range(loops):
                    await func(*args)
                return time.perf_counter() - start

            self._offer(name, lambda loops: asyncio.run(run(loops)))

    module = types.ModuleType("pyperf")
    module.Runner = Runner
    module.perf_counter = time.perf_counter
    module.python_implementation = lambda: sys.implementation.name
    return module


def main() -> None:
    job = json.loads(sys.argv[1])
    exec(job["setup"], {})
    sys.modules["pyperf"] = stand_in(job)
    sys.argv = [job["program"]] + job["args"]
    sys.path[0] = os.path.dirname(job["program"])
    try:
        runpy.run_path(job["program"], run_name="__main__")
    except Done as done:
        result = done.args[0]
    else:
        sys.exit(f"the program registered no benchmark named {job['name']!r}")
    result["engine"] = "{} {}.{}.{}".format(sys.implementation.name, *sys.version_info[:3])
    if hasattr(sys, "_jit"):
        result["engine"] += ", sys._jit " + ("on" if sys._jit.is_enabled() else "off")
    with open(job["out"], "w") as out:
        json.dump(result, out)


if __name__ == "__main__":
    main()
