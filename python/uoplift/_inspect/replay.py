"""Replays the trace on standard input, and prints the verdict as JSON. The arguments are optimizations to switch off.

`uoplift replay` starts one such process for each file, so that a crash or a runaway costs only that file.
"""

from __future__ import annotations

import functools
import gc
import itertools
import json
import resource
import sys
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

# Exits that say nothing of the trace: a warning that looked at the frame, or a signal.
_INCIDENTAL = ("frame_object", "eval_breaker", "depth", "finalizer")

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


# An audit hook cannot be removed, so a process has one.
_sandbox = functools.cache(_Sandbox)


class _Session:
    def __init__(self, replay: Replay, heap: Heap) -> None:
        self.replay, self.heap, self.sandbox = replay, heap, _sandbox()

    def link(self) -> None:
        """The first run, which finds how far the stand-ins go."""
        ending = self.sandbox.run(self.replay.evaluate, self.reset())
        needs = self._needs(ending)
        if ending["end"] == "unsound" and not needs:
            raise ValueError(f"s{ending['step']} {ending['detail']}")
        if needs:
            self.replay.cut(ending["step"], needs)

    def _needs(self, ending: Ending) -> str | None:
        error = ending["exception"]
        if isinstance(error, Missing):
            return str(error)
        if isinstance(error, MemoryError):
            return "more memory than a replay gets"
        if ending["end"] in ("declined", "raised", "unsound") or ending["detail"] == "guard_failed":
            for slot in ending["frames"][-1][3][-_OPERAND_DEPTH:][::-1]:
                if isinstance(slot, tuple) and slot and type(slot[0]) is Opaque:
                    return describe_opaque(slot[0])
        if ending["end"] == "declined":
            return "the result of a call" if self.heap.calls else "objects that the stand-ins do not resemble"
        return None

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

    def run(self, method: Callable[[Entry], Ending]) -> tuple[Ending, Facts]:
        """One run from the entry state: how it ended, and what it left behind."""
        ending = self.sandbox.run(method, self.reset())
        after = dict(self._facts(ending))
        ending["frames"], ending["result"], ending["exception"] = [], None, None
        return ending, after | dict(self._reference_counts())

    def _facts(self, ending: Ending) -> Iterator[tuple[str, Term]]:
        reader, raised = self._capture(), ending["exception"]
        yield "the ending", ending["end"] if ending["end"] in ("returned", "raised") else "an exit"
        yield "the exception", terms.text(_describe_exception(raised))
        yield "the frames and their offsets", [f"{name}@{offset}" for name, offset, _, _ in ending["frames"]]
        yield "the calls", [terms.text(name) for name in self.heap.calls]
        yield "the result", reader.term(ending.get("result"))
        for depth, (name, _, local, stack) in enumerate(ending["frames"]):
            yield f"the locals of frame {depth} ({name})", reader.slots(local)
            # The interpreter discards the stack of an instruction that raised.
            if raised is None:
                yield f"the stack of frame {depth} ({name})", reader.slots(stack)
        for found in reader.objects():
            # The order of a set can depend on addresses.
            parts = sorted(found["parts"], key=repr) if found["sort"].endswith("set") else found["parts"]
            yield f"the {found['sort']} {found['name']}", parts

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


def _differ(one: Facts, other: Facts) -> dict[str, str] | None:
    found = (_first_difference(key, one.get(key, "nothing"), other.get(key, "nothing")) for key in one | other)
    return next(filter(None, found), None)


def compare(text: str, disabled: list[str]) -> dict[str, Any]:
    """Raises ValueError to refuse the trace, and RuntimeError for a fault of the JIT."""
    replay = _jit.load().Replay(text)
    state = json.loads(replay.state_json())
    if state is None or not state["entry"]:
        raise ValueError("it has no entry state: it was written by hand or without data")
    try:
        heap = Heap(state)
    except (Exception, Missing) as error:
        raise ValueError(f"its entry state cannot be built: {error!r}") from None
    session = _Session(replay, heap)
    session.link()
    ending, expected = session.run(replay.evaluate)
    if ending["end"] == "unsound":
        raise ValueError(f"s{ending['step']} {ending['detail']}")
    verdict: dict[str, Any] = {key: value for key, value in ending.items() if key in ("end", "step", "line", "steps")}
    verdict |= {"detail": ending["detail"] or expected["the exception"]["text"], "evaluator_seconds": ending["seconds"]}
    verdict["stand_ins_called"] = sorted(set(heap.calls))
    verdict["linked"] = replay.linked_steps()
    # The verifiers would distort the time, so the code that runs is compiled a second time.
    if replay.compile(disabled, True) is None:
        raise ValueError(f"its first step needs {ending['detail']}" if ending["end"] == "lacking" else "no step runs")
    verdict["compile_seconds"] = replay.compile(disabled, False)
    print("native", flush=True)
    native, actual = session.run(replay.run_native)
    if native["end"] == "exit" and native["detail"] in _INCIDENTAL:
        raise ValueError(f"native code left early ({native['detail']}), which the evaluator cannot follow")
    difference = _differ(expected, actual)
    if difference and (unsteady := _differ(expected, session.run(replay.evaluate)[1])):
        raise ValueError(f"even the evaluator's runs differ from each other, in {unsteady['place']}")
    if difference and difference["place"] == "the ending":
        difference["native"] += f" at s{native['step']} {native['detail']}".rstrip()
    return verdict | {"native_seconds": native["seconds"], "difference": difference}


def main() -> None:
    _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY if ceiling < 0 else min(_MEMORY, ceiling), ceiling))
    # A collection would end native code early, at its next poll.
    gc.disable()
    sys.setrecursionlimit(20_000)
    try:
        verdict = {"compared": compare(sys.stdin.buffer.read().decode(), sys.argv[1:])}
        print(json.dumps(verdict))
    except ValueError as refusal:
        print(json.dumps({"refused": str(refusal)}))
    except RuntimeError as fault:
        print(json.dumps({"fault": str(fault)}))


if __name__ == "__main__":
    main()
