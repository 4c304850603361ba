"""The ways in which the differential tests run the JIT."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SWITCHES = tuple(re.findall(r'^    \w+ = "(\w+)",$', (ROOT / "src/compiler/settings.rs").read_text(), re.MULTILINE))
EAGER = {"eager": "true"}
HASTY = {"sample_period": "100", "payback": "0", "compile_share": "100"} | {
    f"{kind}_threshold": "10" for kind in ("loop", "call", "exit")
}


@dataclass(frozen=True)
class Mode:
    name: str
    options: Mapping[str, str] = field(default_factory=dict)
    rounds: int = 40
    """The length of a generated program's hot loops. They change only after the first two fifths."""
    allocator: str = "default"
    brief: bool = False
    """Programs get short blocks and one hot loop, because that goes round thousands of times."""

    @property
    def waits(self) -> bool:
        """Whether code is compiled in the background, so that hot loops go on until it has been."""
        return "eager" not in self.options

    def flags(self) -> list[str]:
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]


MODES = {
    mode.name: mode
    for mode in (
        Mode("eager", EAGER),
        Mode("default", rounds=600, brief=True),
        Mode("background", HASTY, rounds=100),
        Mode("cramped", EAGER | {"max_memory": "40K", "max_trace_length": "120", "max_inline_size": "0"}),
        Mode("parts", EAGER | {"max_memory": "1M", "generator": "cranelift"}),
        Mode("single-pass", EAGER | {"generator": "single_pass"}),
        Mode("cranelift", EAGER | {"generator": "cranelift"}),
        Mode("stress", EAGER | {"stress_exits": "true"}),
        Mode("monitoring", EAGER | {"attach": "monitoring"}),
        Mode("debug", EAGER, allocator="debug"),
        *(Mode(f"no-{switch}", EAGER | {"disable": switch}) for switch in SWITCHES),
    )
}
GROUPS = {
    "switches": [name for name in MODES if name.startswith("no-")],
    "all": list(MODES),
    # Its parts are repeated to give them their shares.
    "mix": ["eager"] * 12
    + ["default", "stress", "single-pass", "cranelift", "monitoring"] * 3
    + ["background"]
    + list(MODES),
}


def select(names: str) -> list[Mode]:
    """The modes for a comma-separated list of modes and groups."""
    try:
        return [MODES[name] for word in names.split(",") for name in GROUPS.get(word, [word])]
    except KeyError as error:
        raise ValueError(f"no mode is called {error}; there are {', '.join([*MODES, *GROUPS])}") from None
