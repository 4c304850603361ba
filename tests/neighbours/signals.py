"""Handlers interrupt compiled code, see its frames, and may raise. No signal goes to a thread of the JIT's."""

import os
import signal

N = 200_000


def inner(x):
    return x + 1


def until_interrupted():
    count = 0
    try:
        while True:
            count = inner(count)
            if count == N:
                signal.setitimer(signal.ITIMER_REAL, 0.01)
    except KeyboardInterrupt:
        return count >= N


def until_told(seen):
    count = 0
    while len(seen) < 20:
        count = inner(count)
        if count == N:
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    signal.setitimer(signal.ITIMER_REAL, 0)


def look(signum, frame):
    while frame and frame.f_code.co_name != "until_told":
        frame = frame.f_back
    if frame:
        seen.append(frame.f_locals["count"] >= N)


signal.signal(signal.SIGALRM, signal.default_int_handler)
print(until_interrupted())

seen = []
signal.signal(signal.SIGALRM, look)
until_told(seen)
print(set(seen))

# A thread that had not blocked it would take the default action, and end the process.
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
os.kill(os.getpid(), signal.SIGUSR1)
print(signal.sigwait({signal.SIGUSR1}).name)
