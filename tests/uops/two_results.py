# uops: _SEND _SEND_VIRTUAL
"""`yield from`, whose helpers return two results: with each value of the second, and with an exception instead."""

from collections.abc import Iterable, Iterator


class Countdown:
    def __init__(self, count: int, fails: bool) -> None:
        self.count, self.fails = count, fails

    def __iter__(self) -> Iterator[int]:
        return self

    def __next__(self) -> int:
        if self.count == 0:
            raise ValueError if self.fails else StopIteration(7)
        self.count -= 1
        return self.count


def relay(source: Iterable[object]) -> Iterator[object]:
    try:
        yield (yield from source)
    except ValueError:
        yield "failed"


for items in ["abc", "né€", b"xy", (1, 2), [3, 4], ""]:
    for count in range(30):
        print(ascii([list(relay(items)), list(relay(Countdown(count % 4, count % 5 == 0)))]))
