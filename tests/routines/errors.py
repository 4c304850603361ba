"""An error that passes through a copied routine is worded and annotated as the original would have it."""

import _testcapi
import functools

from driver import check, describe


def fail(error):
    raise error


class Field:
    def __get__(self, instance, owner):
        if instance.n % 4 == 1:
            raise AttributeError("unset")
        if instance.n % 4 == 2:
            raise AttributeError("named", name="other")
        return 1 // (instance.n % 4)

    def __set__(self, instance, value):
        pass


class Row:
    field = Field()

    def __init__(self, n):
        self.n = n

    @property
    def with_default(self, unused=None):
        return Field().__get__(self, None)


@check
def descriptor(n):
    return Row(n).field


@check
def descriptor_caught_at_once(n):
    try:
        return Row(n).field
    except AttributeError as error:
        return describe(error)


@check
def property_that_the_interpreter_calls(n):
    return Row(n).with_default


@check
def broken_c_function(n):
    function = (dict, _testcapi.return_null_without_error, globals, _testcapi.return_result_with_error)[n % 4]
    try:
        return type(function())
    except SystemError as error:
        return describe(error), repr(error.__cause__)


class Odd:
    def __init__(self, value, result=None):
        self.value = value
        return result

    def give(self, *args):
        return fail(self.value) if isinstance(self.value, Exception) else self.value

    __bool__ = __len__ = __add__ = __lt__ = __contains__ = __next__ = __getitem__ = __neg__ = __call__ = give

    def __iter__(self):
        return self


def odd(n):
    return Odd((True, -1, 2**70, NotImplemented, "a", StopIteration(1), AttributeError("a"), 1.5)[n % 8])


OPERATIONS = """
    not odd(n); len(odd(n)); odd(n) + 1; odd(n) < 1; 1 if odd(n) < 1 else 0; 1 in odd(n); -odd(n); odd(n)[0]; odd(n)()
    next(x for x in odd(n)); [*zip(range(2), map(Odd.give, [odd(n)]))]; list(map(Odd.give, [odd(n)]))
    Odd(1, n % 2 or None).value; Odd(1, result=n % 2 or None).value; Odd(*(1, n % 2 or None)).value
    sum(x.give() for x in [odd(n)]); max([odd(n), odd(n)], key=Odd.give).value; max(x for x in range(n % 2))
    set([x] if n % 2 else x for x in "a"); "".join(x.give() for x in [odd(n)]); sorted(x for x in [1, odd(n).give()])
    {1: 2}[n % 2]; {(1, 2): 2}[1, n % 4]; {[] if n % 2 else 1: 2}; {[] if n % 2 else 1}; ([] if n % 2 else 1) in {1}
    {**(n % 2 or {})}; [*(n % 2 or ())]; dict(**{"a": 1}, **{"ab"[n % 2]: 2}); dict(*(n % 2 or ()))
    cached(odd(n).value if n % 8 < 5 else []); next(x for x in range(n % 2)); [0].index(n % 2); [].pop(); "a".index("b")
    fail(KeyError if n % 2 else 1); missing_name; Row(n).missing; Row.missing; functools.missing; Row(n).missing()
"""
cached = functools.cache(lambda value: 1 + value)
for text in OPERATIONS.replace("\n", ";").split(";"):
    if text.strip():
        case = eval(f"lambda n: {text}")
        case.__name__ = text.strip()
        check(case)
