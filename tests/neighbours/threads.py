"""Threads share hot code, switch inside it, and invalidate it under each other."""

import queue
import sys
import threading

N = 60_000
STEP = 1


class Account:
    def __init__(self):
        self.balance = 0
        self.lock = threading.Lock()

    def deposit(self, amount):
        with self.lock:
            self.balance += amount


def spin_until_rebound(results):
    """Ends only if the other thread gets the GIL and its write to a global is seen."""
    rounds = 0
    while STEP == 1:
        rounds += 1
        if rounds == N:
            results.put("hot")
    results.put("seen")


def deposits(account, amount):
    for _ in range(N):
        account.deposit(amount)


def depth(n):
    return depth(n - 1) + 1 if n else 0


def recurse(results):
    results.put(sum(depth(n % 200) for n in range(2000)))


def run(*calls):
    threads = [threading.Thread(target=function, args=args) for function, *args in calls]
    for thread in threads:
        thread.start()
    return threads


sys.setswitchinterval(1e-4)
results = queue.Queue()
(spinner,) = run((spin_until_rebound, results))
print(results.get())
STEP = 2
print(results.get())

account = Account()
threads = run(*[(deposits, account, amount) for amount in (1, 2, 0.5)], *[(recurse, results)] * 3)
for generation in range(200):
    Account.generation = generation
for thread in [spinner, *threads]:
    thread.join()
print(account.balance, [results.get() for _ in range(3)])
