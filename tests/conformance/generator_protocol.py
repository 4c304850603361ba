"""send, throw, close and yield from work on a generator whose body has been running hot."""

N = 21000


def averager(log):
    total, count = 0.0, 0
    try:
        while True:
            try:
                value = yield total
            except KeyError:
                total = -total
                continue
            if value is None:
                return count
            total += value
            count += 1
    finally:
        log.append(("finally", count, total))


def delegate(log):
    while True:
        log.append(("result", (yield from averager(log))))


def warmed(factory):
    log = []
    g = factory(log)
    next(g)
    for i in range(N):
        g.send(i)
    return g, log


def attempt(action, *args):
    try:
        return action(*args)
    except BaseException as e:
        lines, tb = [], e.__traceback__.tb_next
        while tb:
            lines.append(tb.tb_lineno)
            tb = tb.tb_next
        return repr(e), lines


for factory in (averager, delegate):
    for method, args in (
        ("send", (None,)),
        ("send", ("text",)),
        ("throw", (KeyError(),)),
        ("throw", (OSError("boom"),)),
        ("close", ()),
    ):
        g, log = warmed(factory)
        print(factory.__name__, method, attempt(getattr(g, method), *args), attempt(g.send, 1), log)


def leaky(source):
    while True:
        yield next(source)


def drain(g):
    total = 0
    for v in g:
        total += v
    return total


print(attempt(drain, leaky(iter(range(N)))))
print(drain(i for i in range(N)), drain(i * 0.5 for i in range(N)), drain(iter([1, 2])))
