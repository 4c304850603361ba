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
def give_place(object: object, predecessor: object) -> None:
    """Have the cycle collector take an object to be as old as the one that it replaces."""

def run_main(kind: str, target: str, argv: list[str]) -> NoReturn:
    """Run a program in place of the launcher, and end the process with its status."""

def hold_back(blocks: list[object]) -> None:
    """Keep all code interpreted if the list has items, and stop doing so if it has none."""

def compile_now() -> int: ...
def keep_stats(path: str, run: str, is_first: bool) -> None:
    """Keep this process's statistics in the file of a run. The first process of the run empties the file."""

def forked() -> None:
    """Have this new child keep statistics and notes of its own."""

def observe(
    folder: str, profile: bool, traces: bool, capture: Callable[[str, Entry, list[CodeType]], None] | None
) -> None:
    """Keep a journal in `folder`. `capture` is called as a region is first entered."""

def stop_observing() -> None: ...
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
