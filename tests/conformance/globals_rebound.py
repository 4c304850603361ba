"""A global or module attribute that is rebound or deleted is seen by the very next read."""

import types

N = 25000
SCALE = 3
COUNTER = 0
settings = types.ModuleType("settings")
settings.limit = 7


def step(x):
    return x + 1


def loop(n, change):
    total = 0
    try:
        for i in range(n):
            total += SCALE + settings.limit
            if i == N:
                change()
            total += step(i) * SCALE + settings.limit
    except (NameError, AttributeError) as e:
        return total, i, str(e)
    return total


def by_statement():
    global SCALE
    SCALE = 0.5


def by_exec():
    exec("def step(x): return -x", globals())


def resize_then_write():
    for k in range(300):
        globals()[f"filler{k}"] = k
    globals().update(SCALE=2**62)


def module_hook():
    del settings.limit
    settings.__getattr__ = lambda name: len(name)


def churn(n):
    global COUNTER
    total = 0
    for i in range(n):
        COUNTER += 1
        globals()["COUNTER"] += 1000
        settings.scratch = i
        total += COUNTER + settings.scratch
        del settings.scratch
    return total


for change in (
    by_statement,
    by_exec,
    resize_then_write,
    lambda: setattr(settings, "limit", 1.25),
    lambda: delattr(settings, "limit"),
    module_hook,
    lambda: globals().pop("SCALE"),
):
    SCALE, settings.limit = 3, 7
    fresh = types.FunctionType(loop.__code__.replace(), globals())
    print(fresh(N + 10, change))
print(churn(N), COUNTER)
