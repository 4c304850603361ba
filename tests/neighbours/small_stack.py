"""Python recursion needs no C stack, so it must go as deep in a thread that has little of it."""

import sys
import threading


def depth(n):
    return depth(n - 1) + 1 if n else 0


class Node:
    def __init__(self, n):
        self.next = Node(n - 1) if n else None

    def __len__(self):
        return self.length()

    def length(self):
        return 1 if self.next is None else 1 + self.next.length()


def chain(n):
    if n:
        yield from chain(n - 1)
    else:
        yield from range(300)


def endless(n):
    return endless(n + 1) + 1


def work():
    print(sum(depth(50) for _ in range(3000)), depth(90_000))
    print(sum(len(Node(20)) for _ in range(1000)), len(Node(3000)))
    print(sum(chain(20)), sum(chain(100)))
    try:
        endless(0)
    except RecursionError as error:
        print(error)


sys.setrecursionlimit(100_000)
for size in (256 << 10, 1 << 20):
    threading.stack_size(size)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
