"""What a copied routine gives is shared, tracked and sized as the original's result is."""

import collections
import gc
import math  # noqa: F401
import re
import sys  # noqa: F401

from driver import check

gc.disable()
Pair = collections.namedtuple("Pair", "x y")
LETTER = re.compile("(.)")
SHARED = """
    str(d); repr(d); f"{d}"; f"{d!s}"; f"{d:d}"; f"{d:1}"; f"{d:01}"; f"{d:{empty}}"; f"{d}{empty}"; f"{word}{empty}"
    f"{word}"; str(word); word + empty; empty + word; word * 1; word * 0; word[:]; word[0:9]; word[1:2]; word[::1]
    word[::9]; word[3:1]; word[0]; wide[0]; wide[1]; wide[1:2]; chr(200 + d); chr(300 + d); word.strip(); word.lower()
    empty.join(x for x in [word]); empty.join([word]); word.split()[0]; data[:]; data[1:2]; data * 1; data + data[:0]
    pair[:]; pair[::1]; pair + (); () + pair; pair * 1; pair[5:]; tuple(pair); tuple(x for x in ()); tuple([])
    named[:]; named + (); tuple(named); (lambda *a: a)(*pair); (lambda *a: a)(); (*pair,)
    +big; abs(big); int(big); big + 0; big * 1; big // 1; big - 0; big | 0; big & big; big ^ 0; big << 0; big >> 0
    big ** 1; big % huge; big & -1; -(-big); divmod(big, 1)[0]; round(big); max(big, 0); min(big, big); sum([big])
    sum([], big); sum(x for x in [big]); sum((x for x in ()), big); pow(big, 1, huge); math.gcd(big, 0)
    math.gcd(big, big); math.floor(big); range(big, huge)[0]; range(big).stop; next(iter(range(big, big + 1)))
    next(enumerate(word, big))[0]; +mid; abs(mid); mid + 0; mid * 1; mid // 1; mid % big; mid >> 0; mid << 0; mid | 0
    mid ** 1; math.gcd(mid, 0); (mid * 1) & 0xffffffff; (big * 1) & 0xffffffffffffffff; (big + 0) % huge
    (big * 1) % (big + 1); +huge; abs(huge); huge + 0; huge >> 0; huge & huge; huge | 0; huge % (huge + 1)
    +real; abs(real); float(real); real + 0; real * 1; real ** 1; real % 9; math.fabs(real); round(real, 400)
    sum([real]); sum([], real); max(real, 0); max(x for x in [real]); complex(real, 0).real; number.real; +number
    number * 1; real.real; len(range(mid)); int(str(d)); float("1.5"); d * 100; d - 9; math.isqrt(1024 * 1024)
"""
MADE = """
    (d, d); (d, pair); (d, [d]); (d, named); (d, int); tuple([d]); tuple(x for x in pair); tuple(x for x in range(20))
    pair + pair; pair * 2; pair[1:]; (*pair, d); divmod(mid, 7); Pair(d, d); (lambda *a: a)(d); (lambda **k: k)(a=d)
    (lambda **k: k)(); {}; {d: d}; {"a": d}; dict(); set(); {d}; []; [d]; [d, d, d]; [1, 2, 3]; list(); list(pair)
    list(x for x in ()); list(x for x in [d]); list(x for x in range(3)); list(x for x in range(5)); [*pair]
    list(x for x in range(9)); list(map(abs, pair)); list(map(abs, range(20))); sorted(x for x in pair)
    sorted(map(abs, range(11))); set(x for x in range(9)); [x for x in range(5)]; [d, d, d][::-1]; [d, d, d].copy()
    slice(d, d); iter(pair); iter(word); iter(range(d)); zip(pair); enumerate(pair); map(abs, pair); {}.keys()
    pair[d - d + 1:]; pair[::-1]; divmod(d, mid); LETTER.match(word).span(); LETTER.match(word).groups()
    word.partition("b"); {d: d}.popitem(); next(iter({d: d}.items())); next(enumerate(pair)); next(zip(pair, pair))
    word.upper; named.count; (x for x in pair); lambda: d; range(d); big + d; mid * mid; big - big + mid; big >> 20
"""


def cases(table, template):
    for text in table.replace("\n", ";").split(";"):
        if text.strip():
            names = dict(globals(), word="abc", empty="", wide="\u0100\xe9", data=b"abc", pair=(1, 2), real=1.5)
            names |= {"named": Pair(1, 2), "mid": 5000, "big": 2**40, "huge": 2**70, "number": 1.5j}
            exec(f"def case(n):\n d = n % 4 + 1\n made = {text.strip()}\n return {template.format(text)}", names)
            names["case"].__name__ = text.strip()
            check(names["case"])


cases(SHARED, "made is ({}), [made is it for it in (word, data, pair, named, mid, big, huge, real, number)]")
cases(MADE, "gc.is_tracked(made), sys.getsizeof(made)")
