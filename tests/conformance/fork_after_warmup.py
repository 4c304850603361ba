"""After fork, parent and child each keep running, invalidating and re-warming hot code independently."""

import os
import sys

N = 25000
FACTOR = 3


def term(i):
    return i * FACTOR % 11


def loop(n):
    total = 0
    for i in range(n):
        total += term(i)
    return total


def fresh_work(n):
    x = 0.0
    for i in range(n):
        x += i / 8
    return x


def fork():
    sys.stdout.flush()
    return os.fork()


def finish(pid, code):
    if pid == 0:
        sys.stdout.flush()
        os._exit(code)
    print("child status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def fork_inside_loop(n):
    total, pid = 0, None
    for i in range(n):
        if i == N:
            pid = fork()
        total += term(i) + (pid == 0)
    if pid == 0:
        print("child total", total)
    finish(pid, 4)
    print("parent total", total)


print(loop(N))
pid = fork()
if pid == 0:
    print("child", loop(N))
    FACTOR = 0.5
    print("child", loop(N), fresh_work(N))
    inner = fork()
    if inner == 0:
        print("grandchild", loop(N), fresh_work(2 * N))
    finish(inner, 2)
finish(pid, 3)
print("parent", loop(N), fresh_work(N))
fork_inside_loop(2 * N)
