# uops: _BINARY_OP_FORMAT _CALL_STR_FORMAT _CALL_STR_FORMAT_KW _CALL_FORMAT _FORMAT_WITH_SPEC_ASCII _CALL_STR_SPLIT
import itertools
import math
import random
import sys

from driver import check, each


class Text(str):
    def __str__(self):
        return "other"


def sweep(function, *pools):
    """The first case is one that is formatted here, so each of the others is tried in the same way first."""
    for case in itertools.chain([[pool[0] for pool in pools]] * 8, itertools.product(*pools)):
        try:
            result = function(*case)
            print(ascii(case), ascii(result), [result is it for it in case], result is function(*case))
        except Exception as error:
            print(ascii(case), type(error).__name__, ascii(str(error)))


VALUES = [12, 0, -7, 1234567, -(2**63) + 1, 2**64, True, None, "", "a", "abc", "it's", "\xe9", "x" * 600, Text("t")]
VALUES += [0.0, -0.0, 0.5, 1.5, 2.5, -0.004, 999.9999, 1234567.125, 2.0**52 + 1, 1e22, 5e-324, math.inf, math.nan, (1,)]
PERCENTS = "<%s> %s %r %5s %-5s| %05s %+s %.2s %.s %d %i %5d %-5d| %05d %-05d| %+d %+05d %.3d %x %X %o %#x %c %a"
PERCENTS += " %f %.0f %.2f %08.2f %+.1f %-9.3f| %.17f %.18f %e %g %%%s %s%% % %5% %s%s %(a)s %*d %ld %1000s plain"
PERCENTS = [*PERCENTS.split(), "% d", "%+ d", "% s", "%\xe9", "\xe9%s", ""]
sweep(lambda template, value: template % value, PERCENTS, VALUES)
sweep(lambda template, value: template % (value, 3), ["%s=%d", "%s", "%s%s%s", "%(a)s%s", "%r %5.1f"], VALUES)
NAMED = ["<%(a)s>", "%(a)5d", "%(a)s%(b)s", "%(c)s", "%()s", "%((a))s", "%(a", "%(a)", "%s", "%(a)s%s", "none", "%(a)%"]
sweep(lambda template, value: template % {"a": value, "b": "", "(a)": 1}, NAMED, VALUES)

SPECS = ">8 <8 ^8 ^7 =8 *>8 *^9 0>8 0<8 *=+8 08 +08 *<08 <08 8 + - , _ 012, 12, ,d ,x _b d x X o b c n s 5s .2 .0 .2s"
SPECS += " f .0f .1f ,.2f 012.3f +.2f z.1f #.0f .17f .18f F e g % 1000 .1000f . >> >>> ,, .2,f"
SPECS = [*SPECS.split(), " ", " 5", " >5", "", "\xe9>5"]
sweep(lambda spec, value: format(value, spec), SPECS, VALUES)
sweep(lambda spec, value: f"{value:{spec}}", SPECS, ["abc", *VALUES])
BRACES = (
    "<{}> {} {0} {1} {2} {}{} {}{}{} {0}{} {}{0} {00} {0000} {k} {k}{} {j} {0a} {!s} {!r} {!a} {!x} {!r:>9} {!s:.2}"
)
BRACES += " {:>9} {:} {:{}} {{}} {{{}}} { } }{ {0.real} {0[0]} {:d} {!} {0!s plain"
sweep(lambda template, value: template.format(value, 1, k=value), BRACES.split(), VALUES)
sweep(lambda template, value: template.format(value, "x"), BRACES.split(), VALUES[:12])

numbers = random.Random(1)
for _ in range(3000):
    value = numbers.choice([numbers.random(), numbers.randrange(4000) / 8]) * 10.0 ** numbers.randrange(-9, 17)
    print(format(value, f".{numbers.randrange(18)}f"))


def split(text, separator):
    parts = text.split(separator)
    return parts, sys.getsizeof(parts), [part is text for part in parts], parts[0] is text.split(separator)[0]


check(split, ("ab,c,,de", ","), ("abc", ","), ("", ","), ("a," * 30, ","), ("\xe9,a", ","), ("a, b", ", "), ("a", ""))
check(
    lambda text: (text[1:3], text[:9] is text, text[1:2] is text[1:2], text[3:1], f"{text}{text[:0]}"),
    *each("abcd", "a", "\xe9bc"),
)
