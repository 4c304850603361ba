"""C code stands between such a call and the method, and has references of its own to some of the arguments."""

import sys

freed = []


class Noisy:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        freed.append(self.name)

    def count(self, first, second=None, third=None):
        return [sys.getrefcount(each) for each in (self, first, second) if each is not None]


def with_keywords(receiver):
    return receiver.count(*(Noisy("first"),), **{"second": Noisy("second"), "third": Noisy("third")})


def on_a_temporary(_):
    return Noisy("receiver").count(*(Noisy("first"),), **{"second": Noisy("second")})


def with_no_keyword(receiver):
    return receiver.count(*(Noisy("first"), Noisy("second")), **{})


def store_at_the_end(_):
    [Noisy("other"), Noisy("old")][-1] = 1


def run(function):
    seen, receiver = set(), Noisy("kept")
    for _ in range(50):
        freed.clear()
        seen.add(repr((function(receiver), freed)))
    print(function.__name__, sorted(seen))


for function in with_keywords, on_a_temporary, with_no_keyword, store_at_the_end:
    run(function)
