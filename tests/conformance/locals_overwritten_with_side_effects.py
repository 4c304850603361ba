"""A local that is overwritten through `f_locals` puts itself back, or is a weak reference whose referent dies next."""

import sys
import weakref

OVERWRITE = compile("if is_due: overwrite()", "<overwrite>", "exec")
proxies = []


class Returning:
    def __init__(self):
        self.content = 1

    def __del__(self):
        for proxy in proxies:
            proxy["value"] = self


def overwrite():
    proxies.append(sys._getframe(2).f_locals)
    proxies[0]["value"] = None
    proxies.clear()
    held.clear()


def returns(is_due):
    value = Returning()
    exec(OVERWRITE, globals(), {"is_due": is_due})
    return value and vars(value)


def refers(kind, is_due):
    held[:] = [Returning()]
    value = kind(held[0], lambda _: is_due and print("the callback of a dead reference"))
    exec(OVERWRITE, globals(), {"is_due": is_due})
    return value is None


held = []
print([returns(is_due) for is_due in [False] * 60 + [True]][-1])
for kind in (weakref.ref, weakref.proxy):
    print([refers(kind, is_due) for is_due in [False] * 60 + [True]][-1])
