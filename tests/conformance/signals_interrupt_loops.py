"""A signal handler runs, and its effects are seen, however tight the hot loop or recursion it lands in."""

import signal

N = 25000
stop = False


class Expired(Exception):
    pass


def arm(handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.04)


def explode(signum, frame):
    raise Expired(frame.f_code.co_name)


def bare():
    arm(explode)
    while True:
        pass


def two_paths():
    i = 0
    x = 0.0
    while True:
        i += 1
        if i == N:
            arm(explode)
        if i & 1:
            x += 1.0
        else:
            x -= 1.0


def tree(depth):
    if depth:
        tree(depth - 1)
        tree(depth - 1)


def loopless():
    tree(15)
    arm(explode)
    tree(80)


def flag_loop():
    def handler(signum, frame):
        global stop
        stop = True

    i = 0
    while not stop:
        i += 1
        if i == N:
            arm(handler)
    return i >= N


def consistent_locals():
    seen = []

    def handler(signum, frame):
        names = frame.f_locals
        seen.append(names["twice"] - 2 * names["i"] in (0, -2) and names["i"] >= N)
        names["running"] = False

    i = twice = 0
    running = True
    while running:
        i += 1
        twice += 2
        if i == N:
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, 0.04)
    return seen


for scenario in (bare, two_paths, loopless):
    try:
        scenario()
    except Expired:
        print(scenario.__name__, "interrupted")
print(flag_loop())
print(consistent_locals())
