"""Hot coroutines and async generators can be cancelled, closed or forgotten with the usual effects."""

import asyncio
import warnings

N = 20000
log = []


async def add(a, b):
    return a + b


async def worker(ready):
    total = i = 0
    try:
        while True:
            total = await add(total, i)
            i += 1
            if i >= N:
                ready.set()
                await asyncio.sleep(0)
    finally:
        log.append(("worker", i, total))


async def ticks(n):
    try:
        for i in range(n):
            yield await add(i, 0 if i < N else 0.5)
    finally:
        await asyncio.sleep(0)
        log.append(("ticks closed", i))


class Source:
    count = 0

    def __aiter__(self):
        return self

    async def __anext__(self):
        self.count += 1
        if self.count > N:
            raise StopAsyncIteration if self.count % 2 else TypeError("odd source")
        return self.count


async def main():
    ready = asyncio.Event()
    task = asyncio.create_task(worker(ready))
    await ready.wait()
    task.cancel("enough")
    try:
        await task
    except asyncio.CancelledError as e:
        print(repr(e), task.cancelled())
    print(sum([v async for v in ticks(N + 3)]))
    stream = ticks(2 * N)
    async for v in stream:
        if v > N:
            break
    await stream.aclose()
    source = Source()
    for _ in range(2):
        try:
            print(len([v async for v in source]))
        except TypeError as e:
            print(e)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for i in range(N + 2):
            pending = add(i, 1)
            if i != N:
                await pending
    print([(str(w.message), w.lineno) for w in caught])


asyncio.run(main())
print(log)
