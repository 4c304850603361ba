"""Greenlets swap the C stack away under compiled code, which may be invalidated or killed before it goes on."""

import gc

from greenlet import GreenletExit, getcurrent, greenlet

N = 30_000
SCALE = 2


def pass_on(value):
    return main.switch(value)


def nested(depth, value):
    return nested(depth - 1, value) + 1 if depth else pass_on(value)


def producer(start):
    total = 0.0
    try:
        for i in range(start, 10 * N):
            total += nested(i % 4, i * SCALE) * 0.5
    except GreenletExit:
        print("killed with", total)


def consume(workers):
    total = 0
    for i in range(N):
        total += workers[i % len(workers)].switch(i)
    return total


main = getcurrent()
workers = [greenlet(producer) for _ in range(3)]
print(consume(workers))
SCALE = 0.25
gc.collect()
print(consume(workers))
print([(worker.gr_frame.f_code.co_name, worker.gr_frame.f_back.f_lineno) for worker in workers])
workers[0].throw()
del workers[1:]
print("end")
