"""A strict `zip` lets go of its first iterable before it asks the second whether that has ended too."""


class Lengthening:
    def __del__(self):
        other.append(9)


def pairs(make):
    try:
        for _first, _second in zip(make(), other, strict=True):
            pass
    except ValueError as error:
        return str(error)


for make in (lambda: [Lengthening(), 0, 0], lambda: (Lengthening(), 0, 0), lambda: {Lengthening(): 0, 1: 0, 2: 0}):
    results = set()
    for _ in range(60):
        other = [1, 2, 3]
        results.add(pairs(make))
    print(sorted(map(str, results)))
