"""Objects die at the statement that drops their last reference, in the interpreter's order."""

import weakref

N = 20000
log = []


class Token:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        log.append("-" + self.name)


def rebinding():
    t = Token("a")
    log.append("1")
    t = Token("b")
    log.append("2")
    del t
    log.append("3")


def unused_locals():
    first = Token("first")
    second = Token("second")
    log.append("body")


def temporaries():
    Token("bare")
    log.append(Token("attr").name)
    log.append(str(Token("left") is Token("right")))
    (Token("t0"), Token("t1"))
    [Token("l0"), Token("l1")]


def ignore(a, b):
    log.append("callee")


def arguments():
    ignore(Token("x"), Token("y"))
    log.append("back")
    for item in [Token("i0"), Token("i1")]:
        break
    log.append("after loop")


def weak():
    t = Token("w")
    ref = weakref.ref(t, lambda r: log.append("callback"))
    log.append(str(ref() is t))
    t = None
    log.append(str(ref()))


for scenario in (rebinding, unused_locals, temporaries, arguments, weak):
    space = {"scenario": scenario, "log": log, "orders": {}}
    exec(
        "def drive(n):\n for _ in range(n):\n  scenario()\n  key = ' '.join(log)\n  log.clear()\n"
        "  orders[key] = orders.get(key, 0) + 1",
        space,
    )
    space["drive"](N)
    print(scenario.__name__, space["orders"])
