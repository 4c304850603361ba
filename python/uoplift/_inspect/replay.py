"""Replays the trace on standard input, and prints the verdict as JSON. The arguments are optimizations to switch off.

`uoplift replay` starts one such process for each file, so that a crash or a runaway costs only that file.
"""

from __future__ import annotations

import gc
import itertools
import json
import resource
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from uoplift import _jit
from uoplift._inspect import capture, terms
from uoplift._inspect.stand_ins import Heap, Missing, Opaque, describe_opaque
from uoplift._inspect.terms import Entry, Term

if TYPE_CHECKING:
    from uoplift._native import Ending, Replay

_MEMORY = 4 << 30
_RESULT_BUDGET = 50 * capture.BUDGET
# How far below the top of the stack an object can be that keeps a step from running.
_OPERAND_DEPTH = 6

# What a run left behind, by what to call it in a message.
Facts = dict[str, Term]


class _Sandbox:
    """While a trace runs, whatever CPython would audit is refused: opening, importing, making code, and so on."""

    def __init__(self) -> None:
        self.is_closed = False
        sys.addaudithook(self._audit)

    def _audit(self, event: str, _args: object) -> None:
        if self.is_closed:
            raise Missing(f"`{event}`, which replay does not allow")

    def run(self, method: Callable[[Entry], Ending], entry: Entry) -> Ending:
        self.is_closed = True
        try:
            return method(entry)
        finally:
            self.is_closed = False


class _Session:
    def __init__(self, replay: Replay, heap: Heap) -> None:
        self.replay, self.heap, self.sandbox = replay, heap, _Sandbox()

    def link(self) -> None:
        """The first run, which finds how far the stand-ins go."""
        ending = self.sandbox.run(self.replay.evaluate, self.reset())
        if needs := self._needs(ending):
            self.replay.cut(ending["step"], needs)

    def _needs(self, ending: Ending) -> str | None:
        error = ending["exception"]
        if isinstance(error, Missing):
            return str(error)
        if isinstance(error, MemoryError):
            return "more memory than a replay gets"
        for frame, _ in traceback.walk_tb(error and error.__traceback__):
            if any(frame.f_code is code for code in self.heap.codes):
                return f"the code of `{frame.f_code.co_qualname}`, which is called and not inlined"
        if ending["end"] in ("declined", "raised") or ending["detail"] == "guard_failed":
            for slot in ending["frames"][-1][3][-_OPERAND_DEPTH:][::-1]:
                if isinstance(slot, tuple) and slot and type(slot[0]) is Opaque:
                    return describe_opaque(slot[0])
        return "objects that the stand-ins do not resemble closely enough" if ending["end"] == "declined" else None

    def reset(self) -> Entry:
        try:
            return self.heap.reset()
        except (Exception, Missing) as error:
            raise ValueError(f"its entry state cannot be built: {error!r}") from None

    def _capture(self) -> capture.Capture:
        reader = capture.Capture(self.heap.codes, _RESULT_BUDGET, self.heap.lasting())
        for namespace in self.heap.namespaces():
            reader.namespace(namespace)
        return reader

    def run(self, method: Callable[[Entry], Ending]) -> tuple[Ending, Facts, Facts]:
        """One run from the entry state: how it ended, and the facts before and after."""
        entry = self.reset()
        state = self._capture().state(entry)
        before = {"the entry": state["entry"]} | {found["name"]: found["parts"] for found in state["objects"]}
        ending = self.sandbox.run(method, entry)
        del entry
        after = dict(self._facts(ending))
        ending["frames"], ending["result"], ending["exception"] = [], None, None
        return ending, before, after | dict(self._reference_counts())

    def _facts(self, ending: Ending) -> Iterator[tuple[str, Term]]:
        reader, raised = self._capture(), ending["exception"]
        yield "the ending", ending["end"] if ending["end"] in ("returned", "raised") else "an exit"
        yield "the exception", terms.text(_describe_exception(raised))
        yield "the frames and their offsets", [f"{name}@{offset}" for name, offset, _, _ in ending["frames"]]
        yield "the result", reader.term(ending.get("result"))
        for depth, (name, _, local, stack) in enumerate(ending["frames"]):
            yield f"the locals of frame {depth} ({name})", reader.slots(local)
            # The interpreter discards the stack of an instruction that raised.
            if raised is None:
                yield f"the stack of frame {depth} ({name})", reader.slots(stack)
        for found in reader.objects():
            yield f"the {found['sort']} {found['name']}", found["parts"]

    def _reference_counts(self) -> Iterator[tuple[str, Term]]:
        """With the frames gone, a difference here is a leak or a reference too few."""
        gc.collect()
        for name, value in self.heap.lasting().items():
            if type(value) in (list, dict, set, tuple) or capture.builtin_base(type(value)) is not type(value):
                yield f"the reference count of {name}", str(sys.getrefcount(value))


def _describe_exception(error: BaseException | None) -> str:
    plain = [argument for argument in error.args if type(argument) in (str, int, float)] if error is not None else []
    return f"{type(error).__name__}{plain}" if error is not None else "none"


def _first_difference(place: str, one: Term, other: Term) -> dict[str, str] | None:
    if one == other:
        return None
    if isinstance(one, list) and isinstance(other, list):
        for index, pair in enumerate(itertools.zip_longest(one, other, fillvalue="nothing")):
            if pair[0] != pair[1]:
                place, (one, other) = f"{place}, item {index}", pair
                break
    return {"place": place, "evaluator": terms.show(one), "native": terms.show(other)}


def _compare(one: Facts, other: Facts) -> dict[str, str] | None:
    found = (_first_difference(key, one.get(key, "nothing"), other.get(key, "nothing")) for key in one | other)
    return next(filter(None, found), None)


def _replay(text: str, disabled: list[str]) -> dict[str, Any]:
    replay = _jit.load().Replay(text)
    state = json.loads(replay.state_json())
    if state is None or not state["entry"]:
        raise ValueError("it has no entry state: it was written without data, or its region was never entered")
    try:
        heap = Heap(state)
    except (Exception, Missing) as error:
        raise ValueError(f"its entry state cannot be built: {error!r}") from None
    session = _Session(replay, heap)
    session.link()
    ending, before, expected = session.run(replay.evaluate)
    verdict: dict[str, Any] = {key: value for key, value in ending.items() if key in ("end", "step", "line", "steps")}
    verdict |= {"detail": ending["detail"] or expected["the exception"]["text"], "evaluator_seconds": ending["seconds"]}
    # The verifiers would distort the time, so the code that runs is compiled a second time.
    if replay.compile(disabled, True) is None:
        raise ValueError(f"its first step needs {ending['detail']}" if ending["end"] == "lacking" else "no step runs")
    verdict["compile_seconds"] = replay.compile(disabled, False)
    print("native", flush=True)
    native, native_before, actual = session.run(replay.run_native)
    if unrestored := _compare(before, native_before):
        raise ValueError(f"{unrestored['place']} cannot be put back as it was")
    return verdict | {"native_seconds": native["seconds"], "difference": _compare(expected, actual)}


def main() -> None:
    _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY if ceiling < 0 else min(_MEMORY, ceiling), ceiling))
    # A collection would end native code early, at its next poll.
    gc.disable()
    sys.setrecursionlimit(20_000)
    try:
        verdict = {"compared": _replay(sys.stdin.buffer.read().decode(), sys.argv[1:])}
        print(json.dumps(verdict))
    except ValueError as refusal:
        print(json.dumps({"refused": str(refusal)}))
    except RuntimeError as fault:
        print(json.dumps({"fault": str(fault)}))


if __name__ == "__main__":
    main()
