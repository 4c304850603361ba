"""A loop ends in the right place however far that is, even if a callee or a generator ends it."""


def halt_at_three(item):
    if item == 3:
        raise StopIteration
    return item


def three():
    yield from range(3)


class Three:
    def __init__(self):
        self.items = iter(range(3))

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.items)


for source in "map(halt_at_three, range(5))", "three()", "Three()":
    for lines in 1, 40, 9000:
        padding = "                total += item\n" * lines
        exec(
            "def loop(rounds):\n"
            "    total = 0\n"
            "    for _ in range(rounds):\n"
            f"        for item in {source}:\n"
            "            if total < 0:\n"
            f"{padding}"
            "            total += item\n"
            "        total += 100\n"
            "    return total\n"
        )
        print(source, lines, globals()["loop"](21000))
