"""A hot generator's frame can be inspected, it refuses re-entry, and it is finalized when abandoned."""

import inspect

N = 21000
log = []


def counter(n):
    weight = 0.0
    try:
        for i in range(n):
            weight += 0.5
            yield i
    finally:
        log.append(weight)


def inspected():
    g = counter(N + 3)
    for v in g:
        if v == N:
            print(inspect.getgeneratorstate(g), g.gi_frame.f_lineno, dict(g.gi_frame.f_locals))
            g.gi_frame.f_locals["weight"] = -100
    print(inspect.getgeneratorstate(g), g.gi_frame, log.pop())


def abandoned(n):
    prompt = 0
    for i in range(n):
        for v in counter(5):
            if v == i % 3:
                break
        prompt += log == [(i % 3 + 1) * 0.5]
        log.clear()
    return prompt


def reentrant():
    def body():
        for i in range(N + 2):
            if i == N:
                try:
                    next(g)
                except ValueError as e:
                    print(e, g.gi_running, g.gi_suspended)
            yield i

    g = body()
    total = 0
    for v in g:
        total += v
    return total


def interfered(action):
    g = counter(2 * N)
    for v in g:
        if v == N:
            action(g)
    return v, log.pop()


def reused_when_finished(n):
    g = counter(2)
    count = 0
    for _ in range(n):
        for _ in g:
            count += 1
    return count, log.pop()


inspected()
print(abandoned(N))
print(reentrant())
print(interfered(lambda g: g.close()), interfered(list), interfered(next))
print(reused_when_finished(N))
