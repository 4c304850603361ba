"""Time numeric programs in the test host, which embeds uoplift through the C API, against CPython's own JIT.

Both engines find and record hot code with CPython's counters and recorder. The measures are those of side_by_side.py.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import common
import side_by_side
from side_by_side import Engine

BENCHES = Path(__file__).resolve().parent
HOST = BENCHES.parent / "tests" / "host"
ROWS = "nbody,scimark_fft,scimark_sparse_mat_mult"
# It is not in pyperformance, so it gets a folder like theirs.
MANDELBROT = side_by_side.bench("mandelbrot", 1)
MANDELBROT_PROGRAM = "import micro, pyperf; pyperf.Runner().bench_func('mandelbrot', micro.mandelbrot, 300, 100)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    side_by_side.add_run_options(parser)
    parser.add_argument("--rounds", type=common.positive, default=3, help="processes for each figure (default 3)")
    opts = parser.parse_args()
    is_default = not (opts.bench or opts.group)
    opts.bench = ROWS if is_default else opts.bench
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, HOST / "build.py", scratch], check=True)
        path = {"PYTHONPATH": f"{scratch}:{BENCHES}"}
        engines = [
            Engine("jit", path | {"PYTHON_JIT": "1"}, [sys.executable], ""),
            Engine("hosted", path, [sys.executable, str(HOST / "run.py")], ""),
        ]
        try:
            benches = side_by_side.select(opts, "kernels")
            side_by_side.locate_programs(engines, opts)
        except ValueError as error:
            parser.error(str(error))
        rows = side_by_side.measure(benches, engines, opts)
        if is_default:
            opts.benchmarks_dir = Path(scratch)
            Path(scratch, "bm_mandelbrot").mkdir()
            Path(scratch, "bm_mandelbrot", "run_benchmark.py").write_text(MANDELBROT_PROGRAM)
            rows |= side_by_side.measure([MANDELBROT], engines, opts)
    print(side_by_side.markdown(rows, [engine.name for engine in engines]), common.machine(), sep="\n\n")
    return 0 if len(side_by_side.complete(rows)) == len(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
