"""Subinterpreters, with a GIL of their own, run beside compiled code and are left alone."""

import threading
from concurrent import interpreters

SOURCE = """
def loop(n):
    total = 0
    for i in range(n):
        total += i * i % 7
    return total
results.put(loop(200_000))
"""


def loop(n):
    total = 0
    for i in range(n):
        total += i * i % 7
    return total


print(loop(300_000))
results = interpreters.create_queue()
for _ in range(2):
    other = interpreters.create()
    other.prepare_main(results=results)
    thread = threading.Thread(target=other.exec, args=(SOURCE,))
    thread.start()
    print(loop(300_001))
    thread.join()
    print(results.get())
    other.close()
print(loop(300_002))
