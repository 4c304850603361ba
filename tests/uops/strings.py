# uops: _BINARY_OP_SUBSCR_STR_INT _FOR_ITER_STR _FOR_ITER_USTR _FOR_ITER_BYTES _CALL_ORD _CALL_CHR _COMPARE_OP_STR
# uops: _CONTAINS_OP_STR _BINARY_OP_INPLACE_ADD_UNICODE _BINARY_OP_ADD_UNICODE _CALL_STR_METHOD _CALL_BYTES_METHOD
# uops: _CALL_STR_1 _CALL_INT_STR _CALL_FLOAT_STR _FORMAT_SIMPLE_PLAIN _FORMAT_SIMPLE _FORMAT_WITH_SPEC_PLAIN
# uops: _FORMAT_WITH_SPEC _CONVERT_VALUE _BUILD_STRING _BUILD_INTERPOLATION _BUILD_TEMPLATE _BINARY_OP_REPEAT
import sys

from driver import cases, check, each


class Loud(str):
    def __eq__(self, other):
        return "eq"

    def __radd__(self, other):
        return "radd"

    def __format__(self, spec):
        return "format"

    def upper(self):
        return "upper"

    __hash__ = str.__hash__


TEXTS = each("abc", "é€😀", "", "a", Loud("a"), b"ab")

check(
    lambda s, i: s[i],
    ("abc", 1),
    ("abc", -3),
    ("abc", 3),
    ("é€😀", 2),
    ("éa", True),
    ("éa", 0),
    ("€a", 0),
    ("a", 1 << 70),
)
check(lambda s: [c for c in s], *TEXTS)
check(lambda s: ord(s), *each("a", "€", "", "ab", b"a"))
check(lambda n: chr(n), *each(65, 200, 0x10FFFF, 0x110000, -1, 1.0))
check(lambda s: (s == "a", s != "a", s == "abc", s < "b", s >= "abc"), *TEXTS, ("š",), ("a\0",))
LONG = "abcdefghijklmnopq"
check(
    lambda s: (s == "abcdefgh", s != "abcdefghijklmnopq"),
    *each(LONG[:8], LONG[:-1] + "q", LONG[:-1] + "x", "", "é" * 17),
)
check(lambda a, b: a == b, ("a", "a"), ("a", "b"), ("ab", "a"), ("a", "ab"), ("é", "é"), ("a", None))
check(lambda a, s: (a in s, a not in s), ("a", "abc"), ("", ""), ("€", "a€"), ("bc", "abc"), (1, "a"))
check(lambda s: s + "x" + s, *TEXTS)
check(lambda s, n: s * n, ("ab", 3), ([1], 2), ((1,), -1), (b"a", True))
check(lambda s: (s.upper(), s.strip("a"), s.split("b"), s.find("c", 1), s.startswith(("x", "a"))), *TEXTS)
check(lambda s: (s.upper(), s.find(b"b"), s.count(97)), *each(b"ab", bytearray(b"ab"), "ab"))
check(lambda parts: "-".join(parts), *each(["a", "b"], ("a",), [1], "xy", [Loud("q")], None))
check(lambda method: method(), *each("a".upper, "B".lower, "a".join, b"a".upper))
check(
    lambda x: (str(x), repr(x), f"{x}", f"<{x!s}{x!r}>"),
    *each(7, -(1 << 63), 1 << 64, 1e22, 0.1, "s", True, None, Loud()),
)
check(lambda x, spec: f"{x:{spec}}", *[(-5, s) for s in ("04d", "4", "d", "", "0", "x", "99", "+")], (2.5, ".3f"))
check(lambda x, spec: f"{x:{spec}}", (2.5, ""), (2.5, "z!"), (True, "3"), ("a", ">3"), (Loud(), "3"))
check(lambda s: int(s), *each("12", " -7\n", "+0", "1_0", "", "-", "٣", "9" * 19, "1.0", "\x1c1", "\x0b1"))
check(lambda s: float(s), *each("1.5", " -1e3 ", "inf", "-Infinity", "nan", "1_0", ".", "1e999", "-0", "5.", "0x1"))
if sys.version_info >= (3, 14):  # noqa: UP036
    check(eval('lambda x: repr(t"a{x!r:>{x}}b{x}")'), *each(3, "s"))


@cases(("", "ab"), ("€", "a"), ("a", Loud("b")), ("a", 1))
def accumulate(text, piece):
    before = text
    for _ in range(5):
        middle = text
        text += piece
        text += text[:1]
    text += text
    return before, middle, text
