"""Reading or deleting an empty local or cell raises every time, and the right handler catches it."""

N = 22000


def describe(e):
    return type(e).__name__, str(e), e.__traceback__.tb_lineno


def deleted_late(n):
    value = total = 1
    try:
        for i in range(n):
            if i == N:
                del value
            total += value
    except NameError as e:
        return total, describe(e)


def always_empty(n):
    caught = 0
    for i in range(n):
        held = i
        del held
        try:
            del held
        except UnboundLocalError:
            caught += 1
        try:
            held + 1
        except UnboundLocalError:
            caught += 1
    return caught, sorted(locals())


def maybe_bound(k):
    for item in range(k):
        pass
    return item


def cell_emptied(n):
    shared = 2

    def drop():
        nonlocal shared
        del shared

    def read():
        return shared

    total = 0
    for i in range(n):
        if i == N:
            drop()
        try:
            total += read() if i & 1 else shared
        except NameError as e:
            print(i, describe(e))
    return total


def comprehension_restores(n):
    for i in range(n):
        squares = [hidden * hidden for hidden in (i, 2)]
        makers = [lambda: k for k in (i, i + 1)]
    return squares, [m() for m in makers], "hidden" in locals()


print(deleted_late(N + 5))
print(always_empty(N))
try:
    for k in [2] * N + [0]:
        maybe_bound(k)
except UnboundLocalError as e:
    print(describe(e))
print(cell_emptied(N + 2))
print(comprehension_restores(N))
