"""Adds up the fares for trips of up to 200 miles. docs/walkthrough.md follows the loop through the JIT."""


def fare(miles: int) -> int:
    if miles > 100:
        return 300
    return miles * 3


def takings(miles: int) -> int:
    total = 0
    while miles < 200:
        total += fare(miles)
        miles += 1
    return total


if __name__ == "__main__":
    print(takings(0))
