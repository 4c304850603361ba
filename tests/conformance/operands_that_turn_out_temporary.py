"""Operands die in the interpreter's order, whether or not something else kept them while the code got hot."""

import collections
import sys

log = []
ROUNDS = 100


class Mortal:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        log.append(self.name)


class Receiver(Mortal):
    def keep(self, a, b=None):
        log.append("keep")

    def forget(self, a, b=None):
        self = a = b = None  # noqa: F841
        log.append("forget")


class Table(dict):
    def __del__(self):
        log.append("table")


class Keeping(Table):
    def __missing__(self, key):
        return 0


class Forgetting(Table):
    def __missing__(self, key):
        self = key = None  # noqa: F841
        log.append("missing")


class Failing(Table):
    def __missing__(self, key):
        self = key = None  # noqa: F841
        raise KeyError


class Piece(str):
    def __del__(self):
        log.append(self + "")


class Formatted:
    def __init__(self, text):
        self.text = text

    def __format__(self, spec):
        return Piece(self.text)


def compare(statement, make):
    """The statement takes its operand from `take`. For the first rounds, a list keeps that alive."""
    source = f"""
def run(take, count):
    for _ in range(count):
        log.append("|")
        try:
            {statement}
        except (KeyError, TypeError):
            log.append("raised")
        log.append("end")
"""
    exec(source, globals())
    kept = [make() for _ in range(ROUNDS)]
    supply = [make() for _ in range(ROUNDS)] + kept
    run(supply.pop, 2 * ROUNDS)  # noqa: F821
    last_rounds = " ".join(map(str, log)).split("|")[ROUNDS + 1 :]
    print(statement, sorted({each.strip() for each in last_rounds}))
    kept.clear()
    log.clear()


for table in (Keeping, Forgetting, Failing):
    compare("take()[Mortal(1)]", lambda table=table: table({0: Mortal("item")}))
for make in (lambda: Table({0: Mortal("old"), 1: Mortal("other")}), lambda: collections.defaultdict(int, a=Mortal(0))):
    compare("take()[Mortal(1)] = Mortal(2)", make)
    # In 3.15 the order depends on whether the interpreter has specialized the store.
    if sys.version_info < (3, 15):  # noqa: UP036
        compare("take()[0] = Mortal(2)", make)
for make_old in (lambda: Mortal("old"), lambda: None, lambda: 1.5, lambda: True):
    for statement in ("take()[0] = Mortal(2)", "take()[0] = 2.5", "take()[[0 for _ in range(9)][0]] = Mortal(2)"):
        compare(statement, lambda make_old=make_old: [make_old(), Mortal("other")])
# What is replaced is harmless while the code gets hot.
for harmless in (True, 1.5):
    olds = [harmless] * ROUNDS + [Mortal("old") for _ in range(ROUNDS)]
    compare("take()[0] = 2.5", lambda olds=olds: [olds.pop(0), Mortal("other")])
for method in ("keep", "forget"):
    compare(f"take().{method}(**{{'a': Mortal(1)}})", lambda: Receiver("receiver"))
    compare(f"take().{method}(*(Mortal(1),), **{{'b': Mortal(2)}})", lambda: Receiver("receiver"))
    compare(f"take().{method}(*(Mortal(1),), **{{}})", lambda: Receiver("receiver"))

# A display lets go of the values that it has replaced, or of everything if it fails.
for display in (
    "{1: Mortal(1), 1: Mortal(2), 1: Mortal(3)}",
    "{'a': Mortal(1), 'b': Mortal(2), 'a': Mortal(3), 'b': Mortal(4)}",
    "{(key := take()): Mortal(1), key: Mortal(2), key: Mortal(3)}",
    "{(key := take()): Mortal(1), 'b': Mortal(2), key: Mortal(3), 'b': Mortal(4)}",
    "{(): Mortal(1), (): Mortal(2), (): Mortal(3)}",
    "{Mortal(1): Mortal(2), []: Mortal(3), Mortal(4): Mortal(5)}",
    "{1: Mortal(1), 1: Mortal(2), 1: [x for x in range(30)]}",
    "f'{Formatted(1)}{Formatted(2)}{Formatted(3)}'",
):
    compare(display, lambda: "a")
