# uops: _BINARY_OP_FRAME _COMPARE_OP_FRAME _TO_BOOL_FRAME _CALL_LEN_FRAME _CONTAINS_OP_FRAME _UNARY_NEGATIVE_FRAME
# uops: _CALL_ABS_FRAME _FINISH_OPERATOR _STORE_SUBSCR_FRAME _STORE_SUBSCR_SINK _STORE_ATTR_PROPERTY_FRAME
# uops: _STORE_ATTR_SINK _LOAD_ATTR_GET_FRAME _COMPARE_OP_IDENTITY
import enum
import sys
import traceback

from driver import cases, check, each


class Gives:
    """Every operator returns the one value, or raises it."""

    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"{type(self).__name__}({self.value!r})"

    def give(self, *_):
        if self.value == "raise":
            raise KeyError(self.value)
        if self.value == "stack":
            return [frame.name for frame in traceback.extract_stack(sys._getframe())][-3:]
        return self.value

    __add__ = __isub__ = __rmul__ = __lt__ = __eq__ = __len__ = __contains__ = __neg__ = __abs__ = give
    __setitem__ = give
    field = property(give, give)


class Truthy(Gives):
    __bool__ = Gives.give

    def __sub__(self, other):
        return "sub"


class Reflects:
    def __radd__(self, other):
        return "radd"

    def __rsub__(self, other):
        return "rsub"

    def __gt__(self, other):
        return "gt"

    def __repr__(self):
        return "Reflects()"


class Heir(Gives):
    def __radd__(self, other):
        return "heir first"

    def __gt__(self, other):
        return "heir first"


VALUES = [True, False, 3, -1, 1 << 70, None, NotImplemented, "raise", "stack"]
GIVERS = each(*map(Gives, VALUES))
REFUSER = Gives(NotImplemented)
PAIRS = [(Gives(value), 1) for value in (True, 0, "raise", "stack")]
PAIRS += [(REFUSER, other) for other in (1, Reflects(), REFUSER, Gives(2), [1])] + [(Gives(1), Heir(2))]

check(lambda a, b: a + b, *PAIRS)
check(lambda a, b: a < b, *PAIRS)
check(lambda a, b: (a == b, a != b, "yes" if a == b else "no"), *PAIRS)
check(lambda a: 2 * a, *GIVERS)
check(lambda a: len(a), *GIVERS)
check(lambda a: not a, *GIVERS)
check(lambda a: not a, *each(*map(Truthy, VALUES)))
check(lambda a: (1 in a, 1 not in a), *GIVERS)
check(lambda a: (-a, abs(a)), *GIVERS)


@cases(*PAIRS, (Truthy(NotImplemented), Reflects()))
def in_place(a, b):
    a -= b
    a += b
    return a


@cases(*GIVERS, ({},))
def stores(target):
    for index in range(3):
        target[index] = index
        target.field = index
    return index


class Color(enum.Enum):
    RED = 1
    BLUE = 2


check(lambda a: (a == Color.RED, a != "a", a.value), *each(Color.RED, Color.BLUE, "a", None, 1, Gives("eq")))


class Link:
    def __init__(self, rest):
        self.rest = rest

    def __eq__(self, other):
        return self.rest == other.rest


@cases(*each(3, sys.getrecursionlimit() * 3 // 4))
def deep(length):
    chain = None
    for _ in range(length):
        chain = Link(chain)
    return chain == chain
