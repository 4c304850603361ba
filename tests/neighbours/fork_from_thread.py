"""A thread forks while another is inside compiled code. The child must not wait for either."""

import os
import sys
import threading
import warnings

warnings.simplefilter("ignore", DeprecationWarning)
running = True


def work(n):
    total = 0
    for i in range(n):
        total += i % 7
    return total


def background():
    while running:
        work(1000)


def fork_children():
    for round in range(5):
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            work.__code__ = work.__code__.replace()
            print("child", work(50_000 + round), flush=True)
            os._exit(round)
        print("status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


print(work(300_000))
threads = [threading.Thread(target=target) for target in (background, fork_children)]
for thread in threads:
    thread.start()
threads[1].join()
running = False
threads[0].join()
