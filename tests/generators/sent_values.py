"""A value that a generator is sent and passes on has the references that it has in the interpreter."""

import sys

events = []


class Parcel:
    def __del__(self):
        events.append("freed")


def tree(depth):
    if depth:
        for _ in range(2):
            yield from tree(depth - 1)
    for _ in range(3):
        parcel = yield
        events.append(sys.getrefcount(parcel))
        del parcel
        events.append("dropped")


def trunk():
    yield from tree(3)


# There are too many of these for a call to be followed into each.
HANDLER = "def handle(parcel): events.append(sys.getrefcount(parcel)); del parcel; events.append({})"
HANDLERS = []
for number in range(20):
    exec(HANDLER.format(number))
    HANDLERS.append(globals()["handle"])


def dispatch():
    for handle in HANDLERS * 2:
        handle((yield))


def consume(generator):
    next(generator)
    try:
        while True:
            generator.send(Parcel())
    except StopIteration:
        pass


for _ in range(12):
    consume(tree(3))
    consume(trunk())
    consume(dispatch())
print(events)
