"""Draws the means and worst rows of results.py as an SVG bar chart."""

from html import escape

import results

PANELS = {
    "steady_s": ("Steady speed", "higher is better"),
    "cold_s": ("Cold speed", "higher is better"),
    "rss_kb": ("Peak memory", "lower is better"),
}
MARGIN, LABEL_WIDTH, PANEL_WIDTH, LONGEST_BAR = 16, 104, 264, 190
HEAD_HEIGHT, GROUP_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 30, 34, 38, 16
INK, FAINT, OURS, THEIRS = "#1f2328", "#59636e", "#0969da", "#afb8c1"


def text(x: float, y: float, words: str, size: int = 13, colour: str = INK, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x:.1f}" y="{y}" font-size="{size}" fill="{colour}"{weight}>{escape(words)}</text>'


def panel(figures: results.Figures, group: str, metric: str, left: int, top: int) -> list[str]:
    """Bars start at zero, and each panel has its own scale."""
    summaries = {engine: figures.summary(group, engine, metric) for engine in figures.engines}
    scale = LONGEST_BAR / max([1.0, *(summary.mean for summary in summaries.values() if summary)])
    shapes = []
    for row, (engine, summary) in enumerate(summaries.items()):
        y, ours = top + row * ROW_HEIGHT, engine == "uoplift"
        if not summary:
            shapes.append(text(left, y + 13, "not measured", 11, FAINT))
            continue
        width, total = summary.mean * scale, len(figures.groups[group])
        partial = f" ({summary.rows} of {total})" if summary.rows < total else ""
        shapes += [
            f'<rect x="{left}" y="{y}" width="{width:.1f}" height="{BAR_HEIGHT}" fill="{OURS if ours else THEIRS}"/>',
            f'<path d="M{left + scale:.1f} {y - 2}v{BAR_HEIGHT + 4}" stroke="{INK}"/>',
            text(left + max(width, scale) + 6, y + 13, f"{summary.mean:.2f}x", bold=ours),
            text(left, y + 29, f"worst {summary.worst:.2f}x: {summary.worst_row}{partial}", 10, FAINT),
        ]
    return shapes


def svg(figures: results.Figures) -> str:
    lefts = {metric: MARGIN + LABEL_WIDTH + column * PANEL_WIDTH for column, metric in enumerate(PANELS)}
    width = MARGIN + LABEL_WIDTH + len(PANELS) * PANEL_WIDTH
    shapes = []
    for metric, (title, sense) in PANELS.items():
        shapes.append(text(lefts[metric], MARGIN + 10, title, 15, bold=True))
        shapes.append(text(lefts[metric], MARGIN + 25, sense, 11, FAINT))
    top = MARGIN + HEAD_HEIGHT + 4
    for group, labels in figures.groups.items():
        shapes.append(f'<path d="M{MARGIN} {top}H{width - MARGIN}" stroke="{THEIRS}" stroke-width="0.5"/>')
        shapes.append(text(MARGIN, top + 21, f"{group} ({len(labels)})", bold=True))
        top += GROUP_HEIGHT
        for row, engine in enumerate(figures.engines):
            shapes.append(text(MARGIN, top + row * ROW_HEIGHT + 13, results.ENGINE_TITLES[engine]))
        for metric in PANELS:
            shapes += panel(figures, group, metric, lefts[metric], top)
        top += len(figures.engines) * ROW_HEIGHT + 4
    legend = "Geometric means over the CPython interpreter, which the tick on each bar marks."
    shapes.append(text(MARGIN, top + 12, legend, 11, FAINT))
    height = top + 12 + MARGIN
    size = f'width="{width}" height="{height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" font-family="sans-serif">'
    # A background of its own keeps it readable on a dark page.
    background = f'<rect {size} fill="white"/>'
    return "\n".join([head, "<title>uoplift and its peers</title>", background, *shapes, "</svg>\n"])
