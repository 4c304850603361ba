"""The evaluator and optimized native code agree on traces that no recorder made. RANDOM_TRACES_SEED picks others."""

import json
import os
from pathlib import Path

import harness


def replay(kind, count):
    seed = os.environ.get("RANDOM_TRACES_SEED", "1")
    result = harness.python(Path(__file__).with_name("random_traces.py"), kind, seed, str(count))
    last = result.stdout.splitlines()[-1:]
    assert result.status == 0, (last, result.stderr)
    summary = json.loads(last[0])
    assert not summary["failures"], "\n".join(map(str, summary["failures"][0].values()))
    return summary


def test_each_abstract_case_agrees_with_the_evaluator():
    summary = replay("cases", 3000)
    assert summary["outcomes"]["returned"] > 750
    assert len(summary["uops"]) > 150


def test_random_loops_agree():
    assert replay("programs", 200)["outcomes"]["returned"] > 100
