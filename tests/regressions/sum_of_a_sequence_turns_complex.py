# mode: eager
import itertools


class Real(float):
    pass


def total(items):
    try:
        return sum(items), sum(tuple(items)), sum(item for item in items)
    except (OverflowError, TypeError) as error:
        return error


for _ in range(50):
    total([1, 2.0, 3])
POOL = [1, True, 0.1, -0.0, 1e100, -1e100, 1j, complex(1e100, -0.0), complex(0.1, 1e-30), Real(0.3), 10**400, None]
for items in itertools.product(POOL, repeat=3):
    print(total([*items, 0.2 + 0.1j, -1e100]), total(list(items)))
