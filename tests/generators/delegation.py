"""Chains of `yield from`, which are resumed at once: values, returns, exceptions and introspection at every level."""

import sys
import traceback


def walk(depth, probe):
    if depth:
        left = yield from walk(depth - 1, probe)
    else:
        left = 0
    sent = yield probe(depth)
    if depth:
        left += yield from walk(depth - 1, probe)
    return left + (sent or 1)


def stack_lines(_):
    return [(frame.f_code.co_name, line) for frame, line in traceback.walk_stack(sys._getframe(1))][:8]


def fail_at(count):
    def probe(depth):
        nonlocal count
        count -= 1
        return 1 // count + depth

    return probe


def delegates(generator):
    chain = []
    while generator is not None:
        chain.append((generator.gi_frame.f_lineno, generator.gi_running, generator.gi_suspended))
        generator = generator.gi_yieldfrom
    return chain


def consume(generator, look):
    seen = []
    for value in generator:
        seen.append((value, look(generator)))
    return seen


def trace_from_inside(events):
    def tracer(frame, event, _):
        events.append((event, frame.f_code.co_name, frame.f_lineno))
        return tracer

    def probe(depth):
        events.append(depth)
        if len(events) == 100:
            for frame, _ in traceback.walk_stack(sys._getframe(1)):
                if frame.f_code.co_name == "walk":
                    frame.f_trace = tracer
            sys.settrace(tracer)
        return depth

    return probe


for _ in range(3):
    print(consume(walk(5, abs), delegates))
    print(consume(walk(4, stack_lines), bool))
    try:
        consume(walk(6, fail_at(90)), bool)
    except ZeroDivisionError as error:
        print([(entry.name, entry.lineno) for entry in traceback.extract_tb(error.__traceback__)])

events = []
consume(walk(6, trace_from_inside(events)), bool)
sys.settrace(None)
print(events)


class Branch:
    def __init__(self, depth):
        self.depth, self.children = depth, [Branch(depth - 1) for _ in range(depth)]

    def __iter__(self):
        for child in self.children:
            yield from child
        yield self.depth

    def relay(self):
        yield self.depth
        for child in self.children:
            for depth in child.relay():
                yield depth + 1


def loose(parts):
    for part in parts:
        yield from part


async def coroutine():
    pass


for _ in range(3):
    print([*Branch(4)], [*Branch(4).relay()], consume(iter(Branch(3)), delegates))
    for odd in [[1], iter(Branch(1)), Branch(0), 5, pending := coroutine()]:
        try:
            print([*loose([Branch(1)] * 9 + [odd])])
        except TypeError as error:
            print(error)
    pending.close()
