"""A hot spinning thread lets others run and sees their writes to globals, attributes, items and cells."""

import threading

N = 25000
go = False


class Switch:
    shared = False

    def __init__(self):
        self.on = False

    def ready(self):
        return False


SOURCE = """
def spin(switch, box, read_cell, hot):
    i = 0
    while not ({}):
        i += 1
        if i == N:
            hot.set()
    box.append(i >= N)
"""


def scenario(condition, release):
    cell = False
    exec(SOURCE.format(condition), globals())
    switch, box, hot = Switch(), [0], threading.Event()
    read_cell = lambda: cell
    thread = threading.Thread(target=spin, args=(switch, box, read_cell, hot))
    thread.start()
    hot.wait()
    hot.clear()
    hot.wait(0.01)
    cell = condition == "read_cell()"
    release(switch, box)
    thread.join()
    print(condition, box)


scenario("go", lambda s, b: globals().update(go=True))
scenario("switch.on", lambda s, b: setattr(s, "on", True))
scenario("switch.shared", lambda s, b: setattr(Switch, "shared", True))
scenario("switch.ready()", lambda s, b: setattr(Switch, "ready", lambda self: True))
scenario("box[0]", lambda s, b: b.__setitem__(0, 1))
scenario("len(box) > 1", lambda s, b: b.append("extra"))
scenario("read_cell()", lambda s, b: None)


def add_up(step, results, slot, lock, tally):
    total = 0
    for _ in range(3 * N):
        total += step
        with lock:
            tally[0] += 1
    results[slot] = total


results, lock, tally = [None] * 3, threading.Lock(), [0]
threads = [
    threading.Thread(target=add_up, args=(step, results, slot, lock, tally))
    for slot, step in enumerate((1, 0.5, 2**50))
]
for t in threads:
    t.start()
for t in threads:
    t.join()
print(results, tally)
