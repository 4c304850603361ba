"""The fuzzer's cost mode. Its verdicts are tested on made-up costs, since a test must not depend on a clock."""

import re

import pytest

from tools.difftest import cost
from tools.difftest.cost import Cost, Examination, UnusableError
from tools.difftest.generator import widen, workload

SECONDS = 0.4


def verdict(jit):
    """The interpreter takes a microsecond for each round and line. `jit` is given that time, and the width."""

    def run(source, with_jit):
        rounds, width = int(re.search(r"ROUNDS = (\d+)", source)[1]), source.count("pass")
        plain = rounds * width / 1e6
        return jit(plain, width) if with_jit else Cost(plain, plain, 1)

    wide, narrow = (widen("ROUNDS = 1\npass  # each\n", width) for width in (300, 30))
    failure = Examination(wide, narrow, run, SECONDS).verdict()
    return failure and failure.signature


@pytest.mark.parametrize(
    ("jit", "signature"),
    [
        (lambda plain, width: Cost(plain / 5, plain / 5 + 0.05, 8), None),
        (lambda plain, width: Cost(plain, plain, 1), None),
        (lambda plain, width: Cost(*[plain if width > 100 else plain / 10] * 2, 1), None),
        (lambda plain, width: Cost(plain * 1.6, plain * 1.6, 1), "slower"),
        (lambda plain, width: Cost(plain, plain, 40), "larger"),
        (lambda plain, width: Cost(plain / 2, plain / 2 + 1, 1), "compiles too much"),
        (lambda plain, width: Cost(*[plain / 10 + plain**2 * 20] * 2, 1), "grows with its rounds"),
        # It is still twice as fast as the interpreter at the size at which they are compared.
        (lambda plain, width: Cost(*[plain / 10 + plain**2] * 2, 1), "grows with its rounds"),
        (lambda plain, width: Cost(plain / 2, plain / 2 + width**2 / 1e5, 1), "grows with its width"),
    ],
    ids=["faster", "equal", "only narrow code gains", "slower", "larger", "busier", "quadratic", "hidden", "wide"],
)
def test_each_kind_of_cost_is_noticed(jit, signature):
    assert verdict(jit) == signature


def test_one_unlucky_run_is_forgiven():
    delays = iter([1.0])
    assert verdict(lambda plain, width: Cost(*[plain + next(delays, 0)] * 2, 1)) is None


def test_memory_is_measured_with_and_without_the_jit():
    run = cost.meter(seconds=10)
    source = "import uoplift\nhoard = b'x' * (50_000_000 * uoplift.is_enabled())\n"
    assert run(source, False).megabytes < cost.LARGER_MB < run(source, True).megabytes
    with pytest.raises(UnusableError):
        run("1 / 0", False)


def test_workloads_run_and_some_are_wide():
    run, templates = cost.meter(seconds=10), [workload(seed) for seed in range(25)]
    for template in templates:
        run(cost.with_rounds(widen(template, 4), 50), False)
    assert any(len(widen(template, 300)) > 2 * len(widen(template, 30)) for template in templates)
