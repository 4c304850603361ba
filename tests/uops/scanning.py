# uops: _CALL_PATTERN_LIST _CALL_PATTERN_SUB _CALL_PATTERN_ITERATE _GET_ITER_CALLS _FOR_ITER_MATCHES
import gc
import itertools
import re
import sys

from driver import check, each

PATTERNS = [
    *(r"", r"a", r"a*", r"a*?", r"|a", r"a|", r"\b", r"^", r"$", r"(?m)^|b$", r"(a)|b", r"(a)(b)?", r"(a*)(b*?)"),
    *(r"\w+", r"(?=a)", r"(?<=a)b?", r"(?>a*)", r"a*+b?", r"(?:ab)*", r"(?:(a)|(b))+", r"(?=(a))|.", r"(a)\1", r".*"),
]
TEXTS = ["", "a", "b", "ab", "aab ba", "abab\nb\n", "a\xe9a"]


def scan(pattern, text):
    found, parts = pattern.findall(text), pattern.split(text)
    matches = [
        (match.span(), match.groups(), match.lastindex, match.pos, match.endpos) for match in pattern.finditer(text)
    ]
    replaced = [pattern.sub(new, text) for new in ("", "-", "<>")] + [pattern.sub("-", text, 2)]
    shared = [(item is text, item is sys.intern("-"), item is chr(97)) for item in (*found, *parts, *replaced)]
    tracked = [gc.is_tracked(item) for item in found]
    return found, parts, matches, replaced, shared, tracked, sys.getsizeof(found), sys.getsizeof(parts)


gc.disable()
for source, text in itertools.product(PATTERNS, TEXTS):
    print(ascii(scan(re.compile(source), text)))

WORD = re.compile("a+")
check(
    lambda new, count: WORD.sub(new, "abaaca", count), ("-", 0), ("-", -1), (r"\g<0>", 1), ("\xe9", 1), (str, 1), (1, 1)
)
check(lambda text: (WORD.findall(text), [match[0] for match in WORD.finditer(text)]), *each("aba", b"a", 1))
check(lambda text: (re.sub("b", "c", text), re.findall("b", text), type(WORD.finditer(text))), ("abab",))
check(lambda size: len(WORD.findall("ab" * size)), (10,), (40_000,))


def spans(pattern, text):
    return [(match.span(), sys.getrefcount(match)) for match in pattern.finditer(text)]


for _ in range(10):
    spans(WORD, "aba")
# The last attempt takes so long that CPython's iterator goes on from the third match.
print(spans(re.compile(r"|b|(?:a|aa)+c"), "b" + "a" * 29))
for calls in range(10):
    print([item for item in iter([None, 1, calls].pop, None)])
