"""The compiled half of the package. Private: use the functions of `uoplift`."""

from collections.abc import Callable
from types import CodeType
from typing import Literal, NoReturn, NotRequired, TypedDict

from uoplift._inspect.terms import Entry, Slot

VERSION: str

def enable(options: dict[str, str]) -> str | None:
    """Attach, or return the reason why not. Raises ValueError for a wrong option or value."""

def disable() -> None: ...
def is_enabled() -> bool: ...
def stats_json() -> str: ...
def options() -> list[tuple[str, str, str]]:
    """The name, default and help of each option."""

def shutdown() -> None: ...
def run_main(kind: str, target: str, argv: list[str]) -> NoReturn:
    """Run a program in place of the launcher, and end the process with its status."""

def write_stats(path: str, pid: int) -> None:
    """Write `stats_json()` to `path`, if this is process `pid`."""

def observe(folder: str, capture: Callable[[str, Entry, list[CodeType]], None] | None, profile: bool) -> None:
    """Write each compiled trace into `folder`. `capture` is called as a region is first entered."""

def finish_observing() -> str | None:
    """The journal as JSON, or None in a forked child."""

def expansions(instruction: str, oparg: int) -> list[list[tuple[str, int]]]:
    """The ways in which the DSL runs an instruction, in the order in which they are tried, as uops and opargs."""

def generator_frame(generator: object) -> tuple[object, int, bool, list[Slot], list[Slot]] | None:
    """The function, offset, whether it has started, locals and stack of a generator that is new or at a `yield`."""

def new_generator(function: object, offset: int, has_started: bool, local: list[Slot], stack: list[Slot]) -> object:
    """The reverse of `generator_frame`, for a stand-in function."""

class Ending(TypedDict):
    """How one run of a replay ended."""

    end: Literal["exit", "returned", "raised", "bounded", "lacking", "declined", "unsound"]
    detail: str
    step: int
    line: int
    steps: int
    seconds: float
    # Outermost first: the function's name, the offset at which it goes on, its locals and its stack.
    frames: list[tuple[str, int, list[Slot], list[Slot]]]
    result: NotRequired[object]
    exception: BaseException | None

class Replay:
    """One trace, for a process in which the JIT is off. ValueError refuses it; RuntimeError is a fault of the JIT."""

    def __init__(self, text: str) -> None: ...
    def state_json(self) -> str: ...
    def evaluate(self, entry: Entry) -> Ending:
        """The first run decides which steps the others have."""

    def linked_steps(self) -> list[int]: ...
    def cut(self, step: int, needs: str) -> None:
        """End later runs before this step."""

    def compile(self, disabled: list[str], verify: bool) -> float | None:
        """The seconds that it took, or None if no step could run."""

    def run_native(self, entry: Entry) -> Ending: ...
