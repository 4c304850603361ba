"""Turns runs of peers.py into ratios, their means and worst rows, and a Markdown report."""

import json
import statistics
from pathlib import Path
from typing import NamedTuple, TypedDict

import common
import side_by_side

BASE = "interpreter"
ENGINE_TITLES = {"uoplift": "uoplift", "jit": "CPython JIT", "cinderx": "CinderX", "pypy": "PyPy"}
METRIC_TITLES = {"steady_s": "steady", "cold_s": "cold", "rss_kb": "memory"}
GROUPS = {"Kernels": side_by_side.KERNELS, "Applications": side_by_side.APPS}


class Run(TypedDict):
    method: str
    benchmarks: dict[str, side_by_side.Row]


class Summary(NamedTuple):
    mean: float
    worst: float
    worst_row: str
    rows: int


def load(path: Path) -> list[Run]:
    try:
        return [Run(method=run["method"], benchmarks=run["benchmarks"]) for run in json.loads(path.read_text())["runs"]]
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not a results.json of peers.py") from None


class Figures:
    """The latest outcome of each engine on each row.

    A ratio is always over the interpreter of the same run: a machine's speed drifts, so times of separate runs do not
    compare.
    """

    def __init__(self, runs: list[Run]) -> None:
        self.methods = list(dict.fromkeys(run["method"] for run in runs))
        self.base_s: dict[str, float] = {}
        self.ratios: dict[tuple[str, str], dict[str, float]] = {}
        self.failures: dict[tuple[str, str], str] = {}
        for run in runs:
            for label, row in run["benchmarks"].items():
                self._add(label, row)
        self.engines = [name for name in ENGINE_TITLES if any(name == engine for _, engine in self.ratios)]
        self.groups = {
            title: labels
            for title, benches in GROUPS.items()
            if (labels := [bench.label for bench in benches if bench.label in self.base_s])
        }

    def _add(self, label: str, row: side_by_side.Row) -> None:
        has_base = "steady_s" in row["engines"][BASE] and "error" not in row["engines"][BASE]
        for engine, cell in row["engines"].items():
            if "error" in cell:
                self.failures[label, engine] = cell["error"]
                self.ratios.pop((label, engine), None)
            elif has_base and "steady_s" in cell:
                self.failures.pop((label, engine), None)
                self.ratios[label, engine] = {m: side_by_side.ratio(row, BASE, engine, m) for m in METRIC_TITLES}
        if has_base:
            self.base_s[label] = row["engines"][BASE]["steady_s"]

    def summary(self, group: str, engine: str, metric: str) -> Summary | None:
        """Over the group's rows that this engine finished."""
        labels = [label for label in self.groups[group] if (label, engine) in self.ratios]
        values = [(self.ratios[label, engine][metric], label) for label in labels]
        if not values:
            return None
        worst = max(values) if metric == "rss_kb" else min(values)
        return Summary(statistics.geometric_mean(value for value, _ in values), *worst, len(values))


def summary_table(figures: Figures, group: str) -> str:
    rows = []
    for engine in figures.engines:
        found = [summary for metric in METRIC_TITLES if (summary := figures.summary(group, engine, metric))]
        if found:
            cells = (f"**{each.mean:.2f}** ({each.worst:.2f} {each.worst_row})" for each in found)
            rows.append([ENGINE_TITLES[engine], *cells, f"{found[0].rows} of {len(figures.groups[group])}"])
    return common.table(["geometric mean (worst row)", *METRIC_TITLES.values(), "rows"], rows, labels=4)


def rows_table(figures: Figures, group: str) -> str:
    columns = [(metric, engine) for metric in METRIC_TITLES for engine in figures.engines]
    head = [(f"{METRIC_TITLES[m]}: " if e == figures.engines[0] else "") + ENGINE_TITLES[e] for m, e in columns]
    rows = [
        [label, f"{figures.base_s[label] * 1e3:.4g}"]
        + [f"{figures.ratios[label, e][m]:.2f}" if (label, e) in figures.ratios else "-" for m, e in columns]
        for label in figures.groups[group]
    ]
    return common.table(["benchmark", f"{BASE} ms", *head], rows)


def markdown(figures: Figures) -> str:
    parts = ["Steady and cold are speed-ups over the interpreter. Memory is peak resident size over the interpreter's."]
    for group in figures.groups:
        parts += [f"## {group}", summary_table(figures, group), rows_table(figures, group)]
    notes = [f"- Failed, and left out: {label} on {name}: {why}" for (label, name), why in figures.failures.items()]
    notes += [f"- Method: {method}." for method in figures.methods]
    return "\n\n".join([*parts, "\n".join(notes)])
