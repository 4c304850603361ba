"""The process ends while daemon threads are in compiled code: computing, deep in calls, and asleep."""

import atexit
import threading
import time


def spin(hot):
    count = 0
    while True:
        count += 1
        if count == 200_000:
            hot.release()


def dive(n, wait):
    return dive(n - 1, wait) + 1 if n else wait(0) or 0


def recurse(hot, wait):
    count = 0
    while True:
        count += dive(20, wait) // 20
        if count == 2000:
            hot.release()


atexit.register(lambda: print("last", sum(i % 3 for i in range(50_000))))
hot = threading.Semaphore(0)
for target, *args in [(recurse, time.sleep), (recurse, abs), (spin,)]:
    threading.Thread(target=target, args=(hot, *args), daemon=True).start()
    hot.acquire()
print("leaving")
