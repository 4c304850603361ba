"""sys.settrace and sys.setprofile switched on inside a hot loop report every later event."""

import sys

N = 21000
events = []


def callee(x):
    if x & 1:
        return abs(x)
    return 0


def loop(n, switch_on, switch_off):
    total = 0
    for i in range(n):
        if i == N:
            switch_on(sys._getframe())
        total += callee(i)
        if i == N + 2:
            switch_off(None)
    return total


def tracer(frame, event, arg):
    if frame.f_code.co_name in ("callee", "loop"):
        events.append((event, frame.f_code.co_name, frame.f_lineno, arg))
    return tracer


def profiler(frame, event, arg):
    if frame.f_code.co_name in ("callee", "loop") and arg is not sys.setprofile:
        events.append((event, frame.f_code.co_name, getattr(arg, "__name__", arg)))


def editor(frame, event, arg):
    if event == "line" and frame.f_code.co_name == "callee":
        frame.f_locals["x"] = 10**9 + 1
    return editor


def raiser(frame, event, arg):
    raise LookupError(frame.f_code.co_name)


def trace_with(function):
    def switch_on(frame):
        frame.f_trace = function
        sys.settrace(function)

    return switch_on


for label, on, off in (
    ("trace", trace_with(tracer), sys.settrace),
    ("calls only", lambda f: sys.settrace(tracer), sys.settrace),
    ("profile", lambda f: sys.setprofile(profiler), sys.setprofile),
    ("edit", trace_with(editor), sys.settrace),
    ("raise", trace_with(raiser), sys.settrace),
):
    try:
        print(label, loop(2 * N, on, off))
    except LookupError as e:
        print(label, repr(e), sys.gettrace())
    for event in events:
        print("   ", *event)
    events.clear()
