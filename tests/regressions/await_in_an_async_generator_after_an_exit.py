# mode: eager
# A nested interpreter finished the hidden frame of `async for`, so an awaited value was taken for an item.
log = []
import types

@types.coroutine
def pause(item):
    return (yield item)

def drive(awaitable):
    log.append(awaitable.send(None))
    while True:
        log.append(awaitable.send(1))

class Manager:

    def __init__(self, swallow):
        self.swallow = swallow

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        pass

async def agen8(count9):
    yield count9
    await pause(count9)
    yield 2000.5

async def task37(int38, float39):
    for clock40 in range(40):
        try:
            loose55 = agen8((clock40 & 3) + 1)
            async for int56 in loose55:
                pass
            log.append(([item async for item in loose55], loose55.ag_frame is None))

            def sink(n):
                pass
            log.append(sink(clock40 * 64 // 40))
            with Manager(True), Manager(False):

                def thrower57(n, held):
                    if n > 1:
                        raise Failure

                def thrower58(n, held=None):
                    pass
                try:
                    log.append(thrower57(clock40 & 3, [2.5]))
                except Exception as error:
                    loose59 = error.__traceback__
                    while (loose59 := loose59.tb_next):
                        log.append((loose59.tb_frame.f_lineno, loose59.tb_frame.f_lasti, loose59.tb_frame.f_locals.get('late') is None, loose59.tb_frame.f_locals.get('n')))
            loose60 = agen8((clock40 & 3) + 1)
            async for int61 in loose60:
                log.append((loose60.ag_running, loose60.ag_suspended))
                if clock40 == 16:
                    await loose60.aclose()
        except Exception as error:
            caught(error)

def worker41(*arguments):
    drive(task37(*arguments))
for arguments in [(5, 2.0), (-5, 0.25), (-1073741824, -0.0)]:
    try:
        worker41(*arguments)
    except Exception as error:
        pass
print('\n'.join(map(str, log[:])))
