# mode: eager
# A call with `*` took whatever a bound method wraps for a Python function.
from functools import partial
from types import MethodType


class Adder:
    def __call__(self, a, b=0):
        return a + b


for inner in (max, int.__add__, Adder(), partial(pow), complex, MethodType(max, 7), lambda a, b: a - b):
    method = MethodType(inner, 3)
    for call in ("method(*args)", "method(*args, **{})", "method(args[0])"):
        print(eval(f"[{call} for args in [(2,)] * 30]")[-1])
