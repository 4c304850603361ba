"""Tools that watch objects hear what the interpreter would tell them, even if hot code installs them."""

import _testcapi
import ctypes
import os
import sys
import tempfile
import threading
import tracemalloc
from collections import Counter

from driver import ROUNDS


class Point:
    def __init__(self, x):
        self.x = x

    def __add__(self, action):
        return action()


def adder(k):
    return lambda x: x + k


def row(i):
    return [i, i + 1, i + 2]


def nothing():
    pass


def work(start, stop, kept):
    """The tool is installed by a callee, for some rounds in the middle."""
    for i in range(3 * ROUNDS):
        Point(i) + (start if i == ROUNDS else stop if i == ROUNDS + 50 else nothing)
        adder(i)(Point(i).x)
        made = row(i)
        kept.append(made)
        kept[0] = Point(sum(x for x in made))


def in_thread(action):
    def run():
        thread = threading.Thread(target=action)
        thread.start()
        thread.join()

    return run


def watch_functions(wrap):
    events, ids = Counter(), []

    def watcher(event, function, value):
        caller = sys._getframe(1)
        if caller.f_code.co_filename == __file__:
            events[event, caller.f_code.co_name, caller.f_lineno] += 1

    start = wrap(lambda: ids.append(_testcapi.add_func_watcher(watcher)))
    work(start, lambda: _testcapi.clear_func_watcher(ids.pop()), [None])
    print(sorted(events.items()))


def trace_memory(wrap):
    snapshots = []

    def stop():
        snapshots.append(tracemalloc.take_snapshot())
        tracemalloc.stop()

    work(wrap(tracemalloc.start), stop, [None])
    print([it.traceback[0].lineno for it in snapshots[0].statistics("lineno") if it.count >= 45][:1])


def trace_references(wrap):
    """The tracer prints a line for each event."""
    sys.stdout.flush()
    with tempfile.TemporaryFile() as file:
        saved = os.dup(1)
        os.dup2(file.fileno(), 1)
        toggle = _testcapi.toggle_reftrace_printer
        work(wrap(lambda: toggle(True)), lambda: toggle(False), [None])
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        file.seek(0)
        print(sorted(Counter(line for line in file if line.split()[-1] in (b"Point", b"generator")).items()))


def watch_dicts():
    point, table = Point(0), {}
    watcher = _testcapi.add_dict_watcher(0)
    global counter
    for i in range(3 * ROUNDS):
        if i == 2 * ROUNDS:
            for watched in table, vars(point), globals():
                _testcapi.watch_dict(watcher, watched)
        point.x = counter = table[i % 3] = i
        table.setdefault("a", i)
        table.pop("a")
    print(Counter(event.split(":")[0] for event in _testcapi.get_dict_watcher_events()))
    _testcapi.clear_dict_watcher(watcher)


def watch_classes():
    class Tally:
        count = 0

    watcher = _testcapi.add_type_watcher(0)
    for i in range(300):
        if i == 200:
            _testcapi.watch_type(watcher, Tally)
        Tally.count += 1
    print(len(_testcapi.get_type_modified_events()))
    _testcapi.clear_type_watcher(watcher)


def watch_code():
    watcher = _testcapi.add_code_watcher(0)
    for i in range(3 * ROUNDS):
        min(map(abs, (i, 1)))
    print(_testcapi.get_code_watcher_num_created_events(0))
    _testcapi.clear_code_watcher(watcher)


for wrap in (lambda action: action), in_thread:
    watch_functions(wrap)
    trace_memory(wrap)
    # The first releases of each series lack the tracer.
    if hasattr(_testcapi, "toggle_reftrace_printer"):
        trace_references(wrap)
watch_dicts()
watch_classes()
watch_code()
