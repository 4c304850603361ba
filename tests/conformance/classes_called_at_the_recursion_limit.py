"""A class whose call is not inlined meets the recursion limit at the depth at which the interpreter's hot code does."""

import sys

finalized, failures = [], []
sys.unraisablehook = failures.append


class Token:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        finalized.append(self.name)


def walk(depth, held):
    held = None
    return walk(depth - 1, [Token(1), Token(2)]) if depth else held


frame, below = sys._getframe(), 0
while frame := frame.f_back:
    below += 1
sys.setrecursionlimit(60 + below)
for depth in [*range(40, 65)] * 2:
    try:
        walk(depth, None)
    except RecursionError as error:
        traceback, frames = error.__traceback__, 0
        while traceback.tb_next:
            traceback, frames = traceback.tb_next, frames + 1
        print(depth, frames, traceback.tb_lasti, len(finalized), len(failures))
    finalized.clear()
    failures.clear()
