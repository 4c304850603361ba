# mode: monitoring
# A PEP 523 frame evaluator sees every call, from the moment that it is installed.
import _testinternalcapi as api


def inner():
    pass


def numbers():
    while True:
        yield inner()


def outer(source):
    inner()
    next(source)


def run(start):
    calls, source = [], numbers()
    switches = [len] * start + [api.set_eval_frame_record] + [len] * 20
    for switch in switches:
        switch(calls)
        outer(source)
    api.set_eval_frame_default()
    return calls


for start in 2, 3, 100, 100:
    print(run(start))
