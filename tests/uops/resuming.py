# uops: _GET_AITER_GENERATOR _GET_ANEXT_GENERATOR _WRAP_ASYNC_YIELD _SEND_ASYNC_GEN_FRAME _CALL_SEND_FRAME
# uops: _RETURN_FROM_SEEN_GENERATOR
import sys
import traceback
import types

from driver import cases, each


@types.coroutine
def pause(value):
    return (yield value)


async def source(limit, pauses, end):
    for number in range(limit):
        if number in pauses:
            yield await pause(sys._getframe(1).f_code.co_name)
        yield number * 1.5
    if end:
        raise end


async def nested(depth):
    if depth:
        async for item in nested(depth - 1):
            yield item + 1
    yield 0


async def gather(generator):
    items = []
    try:
        async for item in generator:
            items.append((item, generator.ag_running, generator.ag_suspended))
    except Exception as error:
        items.append(
            (repr(error), [(frame.f_code.co_name, line) for frame, line in traceback.walk_tb(error.__traceback__)])
        )
    async for item in generator:
        items.append(item)
    return items, generator.ag_running, generator.ag_frame


def drive(generator, reply=None):
    coroutine, seen = gather(generator), []
    try:
        seen.append(coroutine.send(None))
        while True:
            seen.append((generator.ag_running, type(coroutine.cr_await).__name__, generator.ag_await.gi_suspended))
            seen.append(coroutine.throw(reply) if reply is KeyError else coroutine.send(reply))
    except StopIteration as stop:
        return seen, stop.value


@cases(
    ((), None, None),
    ((1, 4), None, None),
    ((2,), None, "reply"),
    ((2,), None, KeyError),
    ((), OSError, None),
    ((), StopAsyncIteration, None),
    ((), StopIteration, None),
)
def looping(pauses, end, reply):
    return drive(source(6, pauses, end), reply)


@cases(*each(1, 5))
def recursive(depth):
    return drive(nested(depth))


@cases((True,), (False,))
def hooks(are_set):
    started = []
    sys.set_asyncgen_hooks(firstiter=(lambda generator: started.append(generator.__name__)) if are_set else None)
    try:
        return drive(nested(3)), started
    finally:
        sys.set_asyncgen_hooks(firstiter=None)


@cases(())
def from_within():
    async def reentrant():
        yield 1
        async for item in generator:
            yield item

    generator = reentrant()
    return drive(generator)


def averages(limit):
    total = 0
    for count in range(1, limit):
        total += yield total / count
    return total


@cases((9, None, 2), (3, None, 2), (9, 1, 2), (9, None, "x"))
def sending(limit, first, value):
    generator, results = averages(limit), []
    for sent in [first, *[value] * 5]:
        try:
            results.append(generator.send(sent))
        except (StopIteration, TypeError) as error:
            results.append(repr(error))
    return results
