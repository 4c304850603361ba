"""Another thread reads the frames of hot code through sys._current_frames, as samplers and debuggers do."""

import sys
import threading
import time
import traceback

running = True
started = threading.Event()


def leaf(x):
    return x + 1


def middle(x):
    return leaf(x) if x % 2 else leaf(x) + 0


def loop():
    count = 0
    while running:
        count = middle(count)
        if count == 100_000:
            started.set()


thread = threading.Thread(target=loop)
thread.start()
started.wait()
sane = set()
for _ in range(30):
    time.sleep(0.001)
    frames = [frame for frame, _ in traceback.walk_stack(sys._current_frames()[thread.ident])]
    (outer,) = [frame for frame in frames if frame.f_code.co_name == "loop"]
    sane.add(outer.f_locals["count"] >= 100_000)
running = False
thread.join()
print(sane)
