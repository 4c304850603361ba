# uops: _CALL_EXCEPTION _CREATE_EXCEPTION_FRAME _CALL_EXCEPTION_INIT _RAISE_CLASS _CHECK_EXC_MATCH_CLASS
# uops: _LOAD_ATTR_EXCEPTION_ARGS _BINARY_OP_SUBSCR_DICT_MISSING _BINARY_OP_SUBSCR_LIST_BEYOND
# uops: _BINARY_OP_SUBSCR_TUPLE_BEYOND _FINISH_WITH_EXCEPTION
import abc
import collections

from driver import cases, check, each


class Plain(Exception):
    pass


class Reasoned(ValueError):
    def __init__(self, why="none", detail=None):
        super().__init__(why, "more")
        self.why = why


class Silent(Exception):
    def __init__(self, *args):
        pass


class Stop(StopIteration):
    def __init__(self, *args):
        BaseException.__init__(self, "replaced")


class Missing(AttributeError):
    def __init__(self, *args):
        super().__init__("missing", name="given")


class Returning(Exception):
    def __init__(self, *args):
        return 1


class Masked(Exception):
    args = "masked"


class Abstract(Exception, metaclass=abc.ABCMeta):
    pass


CLASSES = [KeyError, StopIteration, AttributeError, OSError, SystemExit, NameError, MemoryError, UnicodeDecodeError]
CLASSES += [Plain, Reasoned, Silent, Stop, Missing, Returning, Masked, Abstract, ExceptionGroup, int]


def parts(error):
    members = [getattr(error, name, "-") for name in ("value", "name", "code", "errno", "__dict__")]
    return type(error).__name__, error.args, str(error), members


check(lambda cls: (parts(cls()), parts(cls((1,))), parts(cls(2, "b"))), *each(*CLASSES))


@cases(*each(*CLASSES))
def raised(cls):
    try:
        raise cls
    except (LookupError, Plain):  # fmt: skip
        return "first"
    except BaseException as error:
        return parts(error)


@cases(*each(KeyError, (OSError, LookupError), (), OSError, (KeyError, 1), int, ((KeyError,),), Abstract))
def matched(classes):
    try:
        raise KeyError(1)
    except classes:
        return "caught"


class Table(dict):
    pass


@cases(
    *[({1: 2}, key) for key in (1, 2, (3, 4), "a", [])],
    *[(cls(), 1) for cls in (Table, collections.Counter, collections.defaultdict)],
    *[(sequence, index) for sequence in ([1, 2], (1, 2)) for index in (1, 2, -2, -3, 1 << 62, 1 << 70, True)],
)
def subscript(container, key):
    try:
        return container[key]
    except LookupError as error:
        return parts(error)


def returning(value):
    return value
    yield


@cases(*each(None, 1, (1, 2), KeyError(1)))
def stopped(value):
    try:
        raise OSError
    except OSError:
        try:
            next(returning(value))
        except StopIteration as stop:
            return parts(stop), repr(stop.__context__)
