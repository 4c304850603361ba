"""The files in layouts/ARCHITECTURE/. Each has a section for each release of a series, with the rows that changed."""

from pathlib import Path

from tools.layout import Rows

LAYOUTS = Path(__file__).resolve().parents[2] / "layouts"
ABSENT = "absent"


def series_of(release: str) -> str:
    return release.rpartition(".")[0]


def path_for(architecture: str, series: str) -> Path:
    return LAYOUTS / architecture / f"{series}.txt"


def read(path: Path) -> dict[str, Rows]:
    """The whole table of each release."""
    releases: dict[str, Rows] = {}
    rows: Rows = {}
    for line in path.read_text().splitlines() if path.exists() else []:
        if line.startswith("["):
            rows = releases[line.strip("[]")] = dict(rows)
        elif line and not line.startswith("#"):
            name, _, value = line.partition(" ")
            rows[name] = value
            if value == ABSENT:
                del rows[name]
    return releases


def write(path: Path, releases: dict[str, Rows]) -> None:
    text = f"# Made by `python -m tools.layout` from the headers of CPython {path.stem}, for {path.parent.name}.\n"
    earlier: Rows = {}
    for release in sorted(releases, key=lambda release: [int(part) for part in release.split(".")]):
        rows = releases[release]
        changed = [name for name in sorted(rows | earlier) if rows.get(name) != earlier.get(name)]
        text += f"[{release}]\n" + "".join(f"{name} {rows.get(name, ABSENT)}\n" for name in changed)
        earlier = rows
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
