"""Generators and coroutines that C code resumes: they end, raise, are re-entered, traced and run out of recursion."""

import asyncio
import collections
import itertools
import sys
import traceback


def consume(count, ending=None):
    for value in range(count):
        if value == 150:
            yield sys._getframe(1).f_code.co_name, repr(sys.exception())
        yield value * 2 if value % 70 else str(value)
    if isinstance(ending, BaseException):
        raise ending
    return ending


def drain(generator):
    """Nothing follows a generator into these."""
    return collections.deque(itertools.zip_longest(generator), 60)


def delegate(count, ending):
    yield (yield from consume(count, ending))


def reentered(box):
    for value in range(300):
        yield next(box[0]) if value == 250 else value


def descend(depth):
    for value in range(3):
        yield -value
    yield len(drain(descend(depth + 1)))


def traced(events):
    def tracer(frame, event, _):
        events.append((frame.f_code.co_name, event, frame.f_lineno - frame.f_code.co_firstlineno))
        return tracer

    for value in range(300):
        if value == 297:
            sys._getframe().f_trace = tracer
            sys.settrace(tracer)
        yield value


def report(error):
    print(repr(error), repr(error.__cause__), [entry.name for entry in traceback.extract_tb(error.__traceback__)])


for ending in [None, (1, 2), 7, KeyError("key"), StopIteration(3)] * 2:
    for make in (consume, delegate):
        try:
            raise OSError("being handled")
        except OSError:
            try:
                print(list(drain(make(200, ending)))[::9])
            except (KeyError, RuntimeError) as error:
                report(error)
                error.__traceback__ = None
    generator = consume(90, ending)
    try:
        while True:
            next(*[generator])
    except Exception as error:
        print(repr(error), generator.gi_frame, list(generator))

box = []
box.append(reentered(box))
try:
    drain(box[0])
except ValueError as error:
    report(error)

sys.setrecursionlimit(60)
for _ in range(8):
    try:
        drain(descend(0))
    except RecursionError as error:
        print(len(traceback.extract_tb(error.__traceback__)))
sys.setrecursionlimit(1000)


async def leaf(value):
    await asyncio.sleep(0)
    if value == 190:
        raise LookupError(value)
    return value


async def task(value):
    return await leaf(value) + await leaf(value + 1)


async def main():
    print((await asyncio.gather(*map(task, range(200)), return_exceptions=True))[180:])


asyncio.run(main())

events = []
generator = traced(events)
list(itertools.zip_longest(generator))
sys.settrace(None)
print(events)
