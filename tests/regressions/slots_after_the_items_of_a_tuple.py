# mode: eager
# The offset of a slot in a subclass of tuple counts from its last item, so a store to it overwrote the first.
from collections import namedtuple
from urllib.parse import urlparse


class Tagged(namedtuple("Pair", "left right")):
    __slots__ = ("tag",)


class Noisy:
    def __del__(self):
        print("freed")


def tag(value):
    pair = Tagged(1, 2)
    pair.tag = value
    return pair, pair.tag


for i in range(30):
    print(tag(i), urlparse(f"http://example/{i}"))
    print(tag(Noisy())[0] in {(1, 2): 0})
