# mode: eager
# An error raised without foreign code has, as its context, what the running generators are handling.
def search(count):
    for i in range(count):
        yield "abc".index("a" if i < 25 else "z")


def handling():
    try:
        raise KeyError(1)
    except KeyError:
        for i in range(30):
            yield "abc".index("a" if i < 25 else "z")


def delegating():
    try:
        raise KeyError(2)
    except KeyError:
        for found in search(30):
            yield found + 1


def consume(items):
    try:
        for _ in items:
            pass
    except ValueError as error:
        print(repr(error.__context__))


for make in [handling] * 3 + [delegating] * 3:
    consume(make())
