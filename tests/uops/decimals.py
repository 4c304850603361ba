# uops: _BINARY_OP_ADD_DECIMAL _BINARY_OP_SUBTRACT_DECIMAL _BINARY_OP_MULTIPLY_DECIMAL _BINARY_OP_TRUE_DIVIDE_DECIMAL
# uops: _BINARY_OP_FLOOR_DIVIDE_DECIMAL _BINARY_OP_REMAINDER_DECIMAL _COMPARE_OP_DECIMAL _CALL_DECIMAL _CALL_QUANTIZE
# uops: _CALL_QUANTIZE_KW
import decimal
import sys
import threading
from decimal import ROUND_UP, Decimal
from fractions import Fraction

from driver import cases, check, each


class Money(Decimal):
    def __radd__(self, other):
        return "reflected"


def flags():
    context = decimal.getcontext()
    raised = [flag.__name__ for flag, is_set in context.flags.items() if is_set]
    context.clear_flags()
    return raised


THIRD = Decimal("0.33")
PAIRS = [
    (Decimal("1.10"), THIRD),
    (THIRD, 7),
    (2**70, THIRD),
    (THIRD, 0),
    (Decimal("sNaN"), 1),
    (Decimal("NaN"), THIRD),
]
PAIRS += [(THIRD, Money(2)), (THIRD, 0.5), (THIRD, Fraction(1, 3)), (THIRD, True)]
check(lambda a, b: (flags(), a + b, a - b, a * b, a / b, a // b, a % b, flags())[1:], *PAIRS)
check(lambda a, b: (flags(), a == b, a != b, a < b, a >= b, flags())[1:], *PAIRS)
check(lambda value: Decimal(value), *each("1.5", 12, "one", 0.5, THIRD))
QUANTA = [(Decimal("1.234"), THIRD), (Decimal("1e40"), THIRD), (Decimal("1.5"), 1), (THIRD, "1"), (Money("1.5"), THIRD)]
check(lambda a, b: (a.quantize(b), a.quantize(b, ROUND_UP), a.quantize(b, rounding=ROUND_UP)), *QUANTA)
check(lambda a: a.quantize(THIRD, context="none"), (THIRD,))


@cases((3,), (50,))
def in_a_context(precision):
    with decimal.localcontext(prec=precision):
        total = Decimal(0)
        for count in range(1, 5):
            total += THIRD / count / 7
        return total


def divide(a, b):
    try:
        return a / b
    except ArithmeticError:
        return "refused"


# A new thread has no context yet.
worker = threading.Thread(target=lambda: print([divide(THIRD, 7) for _ in range(20)][-1]))
for number in range(40):
    if number == 20:
        worker.start()
        worker.join()
    if number == 30:
        decimal.DivisionByZero.__init__ = lambda self, *args: print(sys._getframe(1).f_locals)
    print(divide(THIRD, number & 1))
