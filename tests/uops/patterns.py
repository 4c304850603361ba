# uops: _CALL_PATTERN_METHOD
import gc
import random
import re
import weakref

from driver import check, each


class Text(str):
    pass


def shown(found):
    return found and (found.regs, found.lastindex, found.pos, found.endpos, found.string, gc.is_tracked(found))


WORD = re.compile(r"\s*(?P<word>[a-z]+)(\d)?")
check(lambda text: shown(WORD.match(text)), *each(" ab1", "1", "", "a\xe9", Text("ab"), b"ab", None))
check(lambda at: shown(WORD.search("1 ab2 c", at)), *each(0, 3, 7, 8, -1, 2**63, True, 1.0))
check(lambda at, end: shown(WORD.fullmatch("1 ab2 c", at, end)), (1, 4), (1, 6), (4, 1), (-5, 99), (2, -1))
PREFIX_MATCH = getattr(WORD, "prefixmatch", WORD.match)
check(lambda method: shown(method("1a")), *each(WORD.search, WORD.match, PREFIX_MATCH, re.compile("1").search, len))
check(lambda pattern: shown(re.Pattern.search(pattern, "ab")), *each(WORD, re.compile(b"a"), "a"))

# The first of each pair is matched by the JIT, and the second is left to CPython.
NEIGHBOURS = [
    ("(a)b", r"(a)\1"),
    ("(a+)*b", "(a*)*b"),
    ("(a)?b|c", "(a)?(?(1)b|c)"),
    ("a++b", "(a|b)++"),
    ("(a){3}", "(a){3000}"),
]
for pair in NEIGHBOURS:
    check(lambda pattern: shown(pattern.search("a" * 15 + "b")), *each(*map(re.compile, pair)))
check(lambda text: shown(re.search("a*a*c|b", text)), *each("aab", "a" * 200 + "b"))
check(lambda text: re.fullmatch("(?:a|ab)*", text).span(), *each("aab", "ab" * 30_000))

# Long runs, and the text that a match starts with, are found by searching for bytes.
LONG = "ab" * 20 + "x\n" + "ab" * 20 + "c"
for source in r"(.*)x (?s)(.*)b (?s)(.*)q [^c]*c [^x]*$ (a)(bc) ab(?<=\nab) bx|bc \w{41} .{41,}? a(?:bc)+ c".split():
    pattern = re.compile(source)
    for at, end in (0, 99), (1, 82), (41, 83), (82, 83), (83, 83):
        print([shown(method(LONG, at, end)) for method in (pattern.match, pattern.fullmatch, pattern.search)])

# Nothing keeps a pattern alive, and the next may have its address.
for letter in "abcabcabcabc":
    pattern = re.compile(letter + "+")
    print([pattern.search("aabbbc").span() for _ in range(3)])
    watcher = weakref.ref(pattern)
    del pattern
    re.purge()
    print(watcher())

ATOMS = r"a b A . \d \w \W \s \S [ab] [^a] [^\W\d] [A-b] [k\u0100-\u017f\u2603\u0800]".split()
ATOMS += r"\xe9 \n [^\s\S] [\s\S] (?a:\S) (?i:K)".split()
PLACES = r"^ $ \b \B \A \Z (?<=a) (?<![ab]) (?<=(.)b)".split()
COUNTS = ["", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{0,2}?", "{2,}", "*+"]
rng = random.Random(1)


def term(depth):
    if rng.random() < 0.15:
        return rng.choice(PLACES)
    if not depth or rng.random() < 0.5:
        return rng.choice(ATOMS[: rng.choice([2, 99])]) + rng.choice(COUNTS)
    opener = rng.choice(["(", "(", "(", "(", "(?:", "(?=", "(?!", "(?>"])
    return opener + expression(depth - 1) + ")" + rng.choice(COUNTS)


def expression(depth):
    return "|".join("".join(term(depth) for _ in range(rng.randint(0, 3))) for _ in range(rng.choice([1, 1, 2, 3])))


def results(pattern, text, at):
    return [
        found and (found.regs, found.lastindex)
        for found in (pattern.match(text, at), pattern.search(text, at), pattern.fullmatch(text))
    ]


for _ in range(400):
    pattern = re.compile(expression(2), rng.choice([0, 0, re.I, re.M | re.S, re.A | re.I]))
    texts = ["".join(rng.choices("aaabbAk1 _\n\x1c", k=size)) for size in range(8)]
    print(ascii(pattern), [results(pattern, text, rng.choice([0, 0, 1])) for text in texts])
