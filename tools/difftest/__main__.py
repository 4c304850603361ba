"""Compare the JIT with the plain interpreter. Exits 1 if they differ. See docs/testing.md."""

import argparse
import random
import subprocess
import sys
from pathlib import Path

from tools import debian
from tools.difftest import cost, cpython, fuzz, modes, mutants, suites
from tools.difftest.generator import generate
from tools.difftest.rules import FEATURES, LIBRARIES
from tools.difftest.runner import Runner, clean_environment
from uoplift._cli import EXECUTABLE

FINDINGS = modes.ROOT / "target" / "difftest"
# The status of `uoplift compare` for a program that fails in the same way with and without the JIT.
PROGRAM_FAILED = 6


def run_fuzz(arguments: argparse.Namespace) -> bool:
    first = random.randrange(10**9) if arguments.seed is None else arguments.seed
    print(f"seeds from {first}", flush=True)
    with Runner() as runner:
        seeds = range(first, first + arguments.count)
        tally = fuzz.fuzz_in_parallel(arguments.jobs, seeds, arguments.modes, arguments.features, arguments.seconds)
        print(tally.summary(), flush=True)
        if arguments.coverage:
            print(tally.coverage())
        for group in tally.by_signature()[: arguments.shrink]:
            print("wrote", fuzz.save(runner, group[0], arguments.out, arguments.shrink_seconds), flush=True)
    return not tally.findings


def run_cost(arguments: argparse.Namespace) -> bool:
    first = random.randrange(10**9) if arguments.seed is None else arguments.seed
    print(f"seeds from {first}", flush=True)
    seeds = range(first, first + arguments.count)
    tally = cost.search(seeds, arguments.features, arguments.program_seconds, arguments.seconds)
    print(tally.summary(), flush=True)
    for finding in tally.findings:
        path = cost.save(*finding, arguments.out, arguments.program_seconds, arguments.shrink_seconds)
        print("wrote", path, flush=True)
    return not tally.findings


def run_show(arguments: argparse.Namespace) -> bool:
    print(generate(arguments.seed, arguments.mode, arguments.features).source, end="")
    return True


def run_bisect(arguments: argparse.Namespace) -> bool:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    options = [f"--jit={name}={value}" for name, value in arguments.mode.options.items()]
    compare = ["compare", "--bisect", "--runs=1", f"--timeout={arguments.timeout}", *options, *command]
    environment = clean_environment() | {"PYTHONMALLOC": arguments.mode.allocator}
    done = subprocess.run([EXECUTABLE, "--python", sys.executable, *compare], env=environment, stdin=subprocess.DEVNULL)
    return done.returncode in (0, PROGRAM_FAILED)


def run_suites(arguments: argparse.Namespace) -> bool:
    suites.install()
    return all([suites.check(name, arguments.modes) for name in arguments.names or suites.SUITES])


def run_cpython(arguments: argparse.Namespace) -> bool:
    packages = ["python3.15", "libpython3.15-testsuite"]
    python = (arguments.python or debian.interpreter(Path(sys.prefix, "debian"), "python3.15", packages)).absolute()
    return cpython.check(python, arguments.names or list(cpython.GROUPS), arguments.modes)


def run_mutants(arguments: argparse.Namespace) -> bool:
    if not arguments.no_build:
        mutants.build()
    return mutants.hunt(arguments.names or mutants.MUTANTS, range(arguments.count), arguments.modes)


def run_all(arguments: argparse.Namespace) -> bool:
    commands = [
        f"fuzz --count 1000000 --seconds {arguments.minutes * 60} --jobs {arguments.jobs} --modes mix --coverage",
        f"fuzz --count 1000000 --seconds {arguments.minutes * 15} --jobs {arguments.jobs} --modes mix --features numpy",
        f"suites {' '.join(arguments.suites)}",
    ]
    results = []
    for command in commands:
        print(f"== {command}", flush=True)
        parsed = parser().parse_args(command.split())
        results.append(parsed.run(parsed))
    return all(results)


def mode_list(text: str) -> list[modes.Mode]:
    try:
        return modes.select(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def one_mode(text: str) -> modes.Mode:
    return mode_list(text)[0]


FEATURES_HELP = f"some of {', '.join(FEATURES)}, or `all` of those; and the libraries {', '.join(LIBRARIES)}"


def feature_list(text: str) -> list[str]:
    names = [name for word in text.split(",") for name in (FEATURES if word == "all" else [word])]
    if unknown := set(names) - {*FEATURES, *LIBRARIES}:
        known = ", ".join(FEATURES + LIBRARIES)
        raise argparse.ArgumentTypeError(f"no feature is called {unknown.pop()!r}; there are {known}")
    return names


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m tools.difftest", description=__doc__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    mode_names = ", ".join([*modes.MODES, *modes.GROUPS])

    command = commands.add_parser("fuzz", help="run generated programs, and shrink those that differ")
    command.set_defaults(run=run_fuzz)
    command.add_argument("--count", type=int, default=1000, help="programs to run (default 1000)")
    command.add_argument("--seconds", type=float, help="stop after this long")
    command.add_argument("--jobs", type=int, default=1, metavar="N", help="programs to run at a time (default 1)")
    command.add_argument("--seed", type=int, help="the first seed (default: a fresh one)")
    command.add_argument("--modes", type=mode_list, default="eager", help=f"some of {mode_names}; they take turns")
    command.add_argument("--features", type=feature_list, default=FEATURES, help=FEATURES_HELP)
    command.add_argument("--coverage", action="store_true", help="list the uops and rules that never fired")
    command.add_argument("--shrink", type=int, default=3, metavar="N", help="kinds of failure to shrink (default 3)")
    command.add_argument("--shrink-seconds", type=float, default=60, metavar="S", help="for each (default 60)")
    command.add_argument(
        "--out", type=Path, default=FINDINGS, help="where shrunk programs go (default target/difftest)"
    )

    command = commands.add_parser("cost", help="find generated programs that the JIT makes slower or larger")
    command.set_defaults(run=run_cost)
    command.add_argument("--count", type=int, default=100, help="programs to run (default 100)")
    command.add_argument("--seconds", type=float, help="stop after this long")
    command.add_argument("--seed", type=int, help="the first seed (default: a fresh one)")
    command.add_argument("--features", type=feature_list, default=FEATURES, help=FEATURES_HELP)
    command.add_argument(
        "--program-seconds", type=float, default=0.4, metavar="S", help="each takes the interpreter (default 0.4)"
    )
    command.add_argument("--shrink-seconds", type=float, default=60, metavar="S", help="for each (default 60)")
    command.add_argument("--out", type=Path, default=FINDINGS, help="where programs go (default target/difftest)")

    command = commands.add_parser("show", help="print the program for a seed")
    command.set_defaults(run=run_show)
    command.add_argument("seed", type=int)
    command.add_argument("--mode", type=one_mode, default="eager")
    command.add_argument("--features", type=feature_list, default=FEATURES)

    command = commands.add_parser("bisect", help="narrow a wrong result to a region and optimizations")
    command.set_defaults(run=run_bisect)
    command.add_argument("--mode", type=one_mode, default="eager", help=f"one of {', '.join(modes.MODES)}")
    command.add_argument("--timeout", type=float, default=60, metavar="S", help="what counts as a hang (default 60)")
    command.add_argument("command", nargs="+", help="a script and its arguments, or `-- -m module ...`")

    command = commands.add_parser("suites", help="install other projects, and run their tests")
    command.set_defaults(run=run_suites)
    command.add_argument("names", nargs="*", choices=suites.SUITES, metavar="SUITE", help=", ".join(suites.SUITES))
    command.add_argument("--modes", type=mode_list, default="default,eager")

    command = commands.add_parser("cpython", help="run CPython's own regression tests")
    command.set_defaults(run=run_cpython)
    groups = ", ".join(cpython.GROUPS)
    command.add_argument(
        "names", nargs="*", metavar="MODULE", help=f"such as test_dict, or one of {groups} (default all)"
    )
    command.add_argument("--modes", type=mode_list, default="default,eager")
    command.add_argument("--python", type=Path, help="a CPython that has its tests (default: fetch Debian's)")

    command = commands.add_parser("mutants", help="plant bugs in a copy of the JIT, and see which the fuzzer finds")
    command.set_defaults(run=run_mutants)
    command.add_argument("names", nargs="*", choices=mutants.MUTANTS, metavar="BUG", help="of mutants.toml")
    command.add_argument("--count", type=int, default=2000, help="most programs for each bug (default 2000)")
    command.add_argument("--modes", type=mode_list, default="eager,stress")
    command.add_argument("--no-build", action="store_true", help="use the copy that the last run built")

    command = commands.add_parser("all", help="fuzz in every mode with fresh seeds, then run some suites")
    command.set_defaults(run=run_all)
    command.add_argument("--minutes", type=float, default=20, help="of fuzzing (default 20)")
    command.add_argument("--jobs", type=int, default=1, metavar="N", help="programs to run at a time (default 1)")
    quick = ["toolz", "pyflakes", "mpmath", "sympy"]
    command.add_argument(
        "--suites", nargs="+", choices=suites.SUITES, default=quick, metavar="SUITE", help=f"default {' '.join(quick)}"
    )
    return top


if __name__ == "__main__":
    options = parser().parse_args()
    sys.exit(not options.run(options))
