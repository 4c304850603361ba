"""Repeatable inputs for the programs beside this file and in ../tools, and the digest that they print."""

import hashlib
import random
from collections.abc import Iterable

rng = random.Random(1)
WORDS = """the of a to in is that for it with as was on be by this from or an not cache value table request server
worker queue thread buffer stream parser token number string module package option default returns raises holds
reads writes opens closes quickly rarely always before after between without""".split()


def words(low: int, high: int) -> str:
    return " ".join(rng.choices(WORDS, k=rng.randint(low, high)))


def paragraph(markups: list[str]) -> str:
    """A few lines, each with a phrase put into one of the format strings."""
    lines = (
        f"{words(3, 8)} {rng.choice(markups).format(words(1, 3))} {words(2, 6)}." for _ in range(rng.randint(2, 5))
    )
    return "\n".join(line[0].upper() + line[1:] for line in lines)


def print_digest(results: Iterable[object]) -> None:
    digest = hashlib.sha256()
    for result in results:
        digest.update(str(result).encode())
    print(digest.hexdigest())
