"""Coroutines that mostly return at once, but sometimes suspend, raise or are cancelled."""

import asyncio
import sys
import traceback


async def step(value):
    if value % 40 == 39:
        await asyncio.sleep(0)
    if value == 170:
        raise LookupError(value)
    return value + 1


async def fibonacci(n):
    return n if n < 2 else await fibonacci(n - 1) + await fibonacci(n - 2)


async def numbers(count):
    for value in range(count):
        yield await step(value)


async def origin():
    made = step(1)
    where = made.cr_origin
    await made
    return where and where[0][2]


async def consume():
    total = 0
    for value in range(200):
        try:
            total += await step(value)
        except LookupError as error:
            print([(entry.name, entry.lineno) for entry in traceback.extract_tb(error.__traceback__)])
        if value == 180:
            sys.set_coroutine_origin_tracking_depth(1)
        total += len(await origin() or "")
    sys.set_coroutine_origin_tracking_depth(0)
    async for value in numbers(100):
        total += value
    return total, await fibonacci(14)


async def spin(log):
    try:
        while True:
            for value in range(100):
                log.append(await step(value))
    finally:
        log.append("cancelled")


async def main():
    print(await consume())
    log = []
    task = asyncio.create_task(spin(log))
    for _ in range(9):
        await asyncio.sleep(0)
    print(task.get_coro().cr_await.cr_code.co_name, task.get_coro().cr_frame.f_locals["value"])
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    print(len(log), log[-1])


asyncio.run(main())
