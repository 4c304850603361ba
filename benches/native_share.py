"""Count how many of the bytecode instructions of the programs in benches/tools run as compiled code.

Each program runs twice. Once `sys.monitoring` counts all its instructions, which takes several times as long as usual.
Once compiled code counts its own. Both counts are of the whole run, imports included.

    native_share.py django sympy
    native_share.py django -X payback=0
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import common
import whole_tools

# A cache of size zero is a function in C that counts its calls.
COUNT_ALL = """
import atexit, functools, operator, pathlib, runpy, sys

program, result = sys.argv.pop(1), pathlib.Path(sys.argv.pop(1))
count, tool, event = functools.lru_cache(maxsize=0)(operator.is_), 4, sys.monitoring.events.INSTRUCTION
atexit.register(lambda: result.write_text(str(count.cache_info().misses)))
sys.monitoring.use_tool_id(tool, "count")
sys.monitoring.register_callback(tool, event, count)
sys.monitoring.set_events(tool, event)
runpy.run_path(program, run_name="__main__")
"""


def row(name: str, options: list[str], result: Path) -> list[str]:
    def run(*arguments: str | Path) -> str:
        subprocess.run([sys.executable, *arguments], env=common.environment(), stdout=subprocess.DEVNULL, check=True)
        return result.read_text()

    program = whole_tools.TOOLS[name]
    total = int(run("-c", COUNT_ALL, program, result))
    flags = [f"--{option.replace('_', '-')}" for option in options]
    stats = json.loads(run("-m", "uoplift", "--count-instructions", f"--stats-json={result}", *flags, program))
    return [name, f"{total / 1e6:.0f}", f"{stats['native_instructions'] / total:.0%}", str(stats["regions_compiled"])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", choices=list(whole_tools.TOOLS), metavar="NAME")
    parser.add_argument("-X", dest="options", action="append", default=[], metavar="OPTION=VALUE", help="for the JIT")
    arguments = parser.parse_args()
    whole_tools.prepare_environment()
    with tempfile.TemporaryDirectory() as folder:
        rows = [row(name, arguments.options, Path(folder, "result")) for name in arguments.names or whole_tools.TOOLS]
    print(common.table(["tool", "million instructions", "native", "regions"], rows))
