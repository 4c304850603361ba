"""In-place concatenation never alters a shared string, and indexing is right for every character width."""

import zlib

N = 21000


def digest(text):
    return len(text), zlib.crc32(text.encode("utf-8", "surrogatepass"))


def append_with_aliases(pieces):
    text, kept = "", []
    for i, piece in enumerate(pieces):
        if i % 5000 == 0 or i >= N:
            kept.append(text)
        text += piece
    return digest(text), [len(k) for k in kept]


def append_other_target(n):
    wrong = 0
    for i in range(n):
        base = "k" + str(i)
        table = {base: i}
        longer = base + "x"
        base += "y"
        wrong += base in table or longer[-1] != "x" or base[:-1] not in table
    return wrong, base, longer


def failed_append(pieces):
    text = ""
    try:
        for piece in pieces:
            text += piece
    except TypeError as e:
        return len(text), str(e)


def pick(rows):
    out = []
    for text, i in rows:
        try:
            c = text[i]
            out.append((ord(c), c == "e", c < "f", c in "e\xe9"))
        except (IndexError, TypeError) as e:
            out.append(str(e))
    return out[N:]


def formatting(values):
    return [f"{v}|{v!r:>6}|" + "%s" % (v,) for v in values][N:]


print(append_with_aliases(["ab"] * N + ["\xe9", "\u20ac", "", "\U0001f40d", "\ud800", "z"]))
print(append_other_target(N))
print(failed_append(["a"] * N + [5]))
print(
    pick(
        [("plain text", 7)] * N
        + [
            ("caf\xe9", 3),
            ("\u20acuro", 0),
            ("\u20ace", 1),
            ("a\U0001f40db", 1),
            ("abc", -1),
            ("abc", 3),
            ("abc", -4),
            ("", 0),
            ("abc", 2**64),
            ("abc", True),
            ("abc", 1.0),
        ]
    )
)
print(ascii(formatting(list(range(N)) + [True, -0.0, 2**64, "\xe9", None, (1,)])))
