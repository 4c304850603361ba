# uops: _LOAD_SUPER_ATTR_UNBOUND _LOAD_SUPER_ATTR_PROPERTY_FRAME _CALL_OBJECT_NEW _CREATE_CONTAINER_FRAME
# uops: _CALL_LEN_UNICODE_SUBCLASS _CALL_LEN_SET_SUBCLASS _TO_BOOL_UNICODE_SUBCLASS _TO_BOOL_LIST_SUBCLASS
# uops: _TO_BOOL_TUPLE_SUBCLASS _TO_BOOL_DICT_SUBCLASS _TO_BOOL_SET_SUBCLASS _CALL_STR_NEW _CALL_STR_SUBCLASS
# uops: _CALL_DICT_GETITEM _CALL_DICT_CONTAINS _CALL_DICT_SETITEM
import abc
import collections
import sys

from driver import cases, check, each


class Base:
    @classmethod
    def named(cls):
        return cls.__name__

    @staticmethod
    def static():
        return "static"

    @property
    def size(self):
        return self.own


class Child(Base):
    def __new__(cls, own=None):
        made = super().__new__(cls)
        if own:
            made.own = own
        return made

    @classmethod
    def named(cls):
        return super().named(), super().named(*()), super().static()

    def by_instance(self):
        return super().named(), super().static(*())

    @property
    def size(self):
        return super().size + 1


class Between(Base):
    size = 10

    def static():
        return "a plain function"


class Mixed(Child, Between):
    pass


class Abstract(Child, abc.ABC):
    @abc.abstractmethod
    def missing(self): ...


class Text(Child, str):
    pass


class Table(dict):
    pass


check(lambda cls: (cls.named(), cls(2).size, cls(1).by_instance()), *each(Child, Mixed, Abstract, Text))
check(lambda cls: cls().size, *each(Child, Mixed))
check(lambda cls: type(object.__new__(cls)).__name__, *each(Base, Child, Abstract, Text, Table, object, int, 1))


def spelt(text):
    return type(text).__name__, text, text + "!", text.encode(), text in {"ab": 1}, text.isascii(), sys.getsizeof(text)


class Safe(str):
    pass


class Marked(str):
    def __init__(self, text):
        self.mark = text


TEXTS = [
    (Safe, "ab"),
    (Safe, ""),
    (Safe, "\xe9"),
    (Safe, Safe("ab")),
    (Safe, 1),
    (Marked, "ab"),
    (str, "ab"),
    (Base, "ab"),
]
check(lambda cls, text: (spelt(made := cls(text)), getattr(made, "mark", None)), *TEXTS)
check(lambda cls, text: spelt(str.__new__(cls, text)), *TEXTS)


def container(base, result=None, **members):
    def initialize(self, first, second=2):
        self.first, self.size = first, len(self) + second
        return result

    return type("Container", (base,), {"__init__": initialize, **members})


CONTAINERS = [container(base) for base in (dict, list, set, frozenset, collections.OrderedDict, collections.deque)]
CONTAINERS += [container(list, 1), container(dict, __new__=lambda cls, first: first), container(list, __slots__=())]
check(lambda cls: (made := cls("a"), vars(made)), *each(*CONTAINERS))
check(lambda cls: cls(), *each(*CONTAINERS[:2]))

HEIRS = [type("Heir", (base,), {}) for base in (str, list, tuple, dict, set)]
HEIRS += [type("Long", (list,), {"__len__": lambda self: 7}), type("False", (dict,), {"__bool__": lambda self: False})]


def sizes(cls):
    return [(len(value), not value) for value in (cls(), cls({"a": 1}))]


for heir in HEIRS[:5]:
    check(sizes, *each(heir, *HEIRS[5:]))


class Scope(dict):
    def __getitem__(self, key):
        return super().__getitem__(key)

    def __contains__(self, key):
        return super().__contains__(key)

    def __setitem__(self, key, value):
        super().__setitem__(key, [value])


class Forgiving(Scope):
    def __missing__(self, key):
        return "missing"


@cases((Scope, "a"), (Scope, "b"), (Forgiving, "c"), (Scope, []), (Scope, 1.5))
def scoped(cls, key):
    scope = cls(a=1)
    scope["b"] = scope["a"] = 2
    return key in scope, scope[key], scope


check(
    lambda x: (dict.__setitem__(x, 1, 2), dict.__contains__(x, 1), dict.__getitem__(x, 1)), *each({}, Table(), [0, 1])
)
