# uops: _LOAD_ATTR_ROUTED_FRAME _LOAD_ATTR_CLASS_GET_FRAME _LOAD_ATTR_MISSING _CALL_LOOKUP_DIRECT _CALL_LOOKUP_FRAME
# uops: _CALL_GETATTR_MISSING _CALL_OBJECT_GETATTRIBUTE _STORE_ATTR_SHARED_VALUE _STORE_ATTR_NEW_DICT
# uops: _CALL_SETATTR_DIRECT _STORE_ATTR_HOOK_FRAME _STORE_ATTR_SET_FRAME _DELETE_ATTR_INSTANCE_VALUE _LOAD_ATTR_SLICE
# uops: _LOAD_ATTR_CLASS_NAME _LOAD_ATTR_BOUND_CLASS_METHOD _BINARY_OP_SUBSCR_SHARED _CALL_SHARED_GET
# uops: _CONTAINS_OP_SHARED _STORE_SUBSCR_SHARED _CALL_WEAK_REFERENCE _FINISH_WITH_EXCEPTION _LOAD_ATTR_DICT
# uops: _CALL_WEAK_REFERENCE_TO
import functools
import types
import weakref

from driver import cases, check, each


class Getter:
    def __init__(self, failure=None):
        self.failure = failure

    def __get__(self, instance, owner):
        if self.failure:
            raise self.failure("from __get__")
        return type(instance).__name__, owner.__name__


class Setter:
    def __set__(self, instance, value):
        instance.stored = value


class Both(Getter, Setter):
    pass


class Absent(AttributeError):
    def __setattr__(self, name, value):
        super().__setattr__(name, f"intercepted {name}")


def hook(self, name):
    if name == "x":
        return "hooked"
    raise AttributeError(f"no {name}")


def failing(failure):
    # With a spare parameter, the interpreter calls it through C however it has specialized the site.
    def fail(self, name=None, spare=None):
        raise failure("on purpose")

    return fail


def made(*bases, own=(), **members):
    cls = type("Made", bases, members)

    def make():
        instance = cls()
        for name, value in dict(own).items():
            object.__setattr__(instance, name, value)
        return instance

    return make


def with_dict():
    instance = OWN()
    vars(instance)
    return instance


def with_replaced_dict():
    instance = OWN()
    instance.__dict__ = {"x": "replaced", 1: 2}
    return instance


OWN = made(own={"a": 0, "x": 1, "b": 2})
OWNERS = each(
    OWN,
    made(),
    with_dict,
    with_replaced_dict,
    lambda: type(OWN())(),
    made(x="class"),
    made(x=lambda self: 1),
    made(x=classmethod(lambda cls: cls.__name__)),
    made(__slots__=("x",)),
    made(__slots__=("x",), own={"x": 1}),
    made(x=property(lambda self: "property")),
    made(x=property(failing(KeyError))),
    made(x=Getter()),
    made(x=Getter(), own={"x": "hides"}),
    made(x=Getter(AttributeError)),
    made(x=Getter(Absent)),
    made(x=Getter(KeyError)),
    made(x=Setter()),
    made(x=Both()),
    made(x=functools.cached_property(lambda self: "cached")),
    made(__getattr__=hook),
    made(__getattr__=hook, own={"x": "own"}),
    made(__getattr__=failing(AttributeError)),
    made(__getattr__=failing(KeyError)),
    made(__getattr__=hook, x=property(failing(AttributeError))),
    made(__getattribute__=hook),
    made(__getattribute__=failing(AttributeError)),
    made(__getattribute__=failing(AttributeError), __getattr__=hook),
    made(__getattribute__=failing(KeyError), __getattr__=hook),
    made(__getattribute__=failing(AttributeError), __getattr__=failing(AttributeError)),
    made(__setattr__=lambda self, name, value: object.__setattr__(self, name + "_", value)),
    made(Exception),
    made(dict),
    lambda: type(made(x=Getter())()),
    lambda: types.ModuleType("module"),
    lambda: 1,
)


def by_groups(owners):
    """Neighbours are each other's near misses. More of them would leave a site only its general form."""
    return lambda function: [check(function, *owners[start : start + 4]) for start in range(0, len(owners), 4)]


def shown(value):
    return (
        value() if isinstance(value, types.MethodType) else type(value).__name__ if hasattr(value, "__set__") else value
    )


def state(owner):
    try:
        return list(object.__getattribute__(owner, "__dict__").items()) if type(owner) is not type else "a class"
    except AttributeError:
        return "no dict"


def about(error, owner):
    return type(error).__name__, str(error), error.name, error.obj is owner


@by_groups(OWNERS)
def load(make):
    owner = make()
    try:
        return shown(owner.x), shown(owner.x)
    except AttributeError as error:
        return about(error, owner)


@by_groups(OWNERS)
def by_name(make):
    owner = make()
    found = hasattr(owner, "x"), shown(getattr(owner, "x", "default")), getattr(owner, "y", "default")
    try:
        return found, shown(getattr(owner, "x"))  # noqa: B009
    except AttributeError as error:
        return found, about(error, owner)


@by_groups(OWNERS[::3])
def past_hooks(make):
    owner = make()
    try:
        return type(object.__getattribute__(owner, "x")).__name__
    except AttributeError as error:
        return about(error, owner)


@by_groups(OWNERS[:12] + OWNERS[16:20] + OWNERS[-6:-2])
def store(make):
    owner = make()
    owner.x = 5
    owner.b = 6
    return state(owner)


@by_groups(OWNERS[:12] + OWNERS[16:20] + OWNERS[-6:-2])
def store_by_name(make):
    owner = make()
    setattr(owner, "x", 5)  # noqa: B010
    return state(owner)


@by_groups(OWNERS[:4] + OWNERS[8:10])
def delete(make):
    owner = make()
    del owner.x
    owner.x = "again"
    del owner.a
    return state(owner)


@by_groups(OWNERS[:4])
def through_dict(make):
    owner = make()
    members = owner.__dict__
    before = members.get("x"), members.get("absent", 3), "x" in members, "y" not in members, members.get(1)
    members["x"] = members["late"] = "stored"
    return before, members["x"], owner.x, owner.late, len(members), state(owner), members["a"]


check(lambda name: (getattr(OWN(), name, None), hasattr(OWN(), name)), *each("x", "y", "".join("ax")[1:] * 2, 1))
check(lambda make: (make().x(*()), type(make()).x(*())), *OWNERS[6:8])
check(lambda part: (part.start, part.stop, part.step), *each(slice(1, 2.5), range(3), 1))
check(lambda owner: owner.__name__, *each(Getter, int, hook, 1))


@cases(*each(False, True))
def renamed(renames):
    class Old:
        pass

    names = []
    for step in range(40):
        names.append(Old.__name__)
        if renames and step == 30:
            vars(type)["__name__"].__set__(Old, "New")
    return names[29:33]


class Loud(weakref.ref):
    def __call__(self):
        return "loud"


@cases(*each(weakref.ref, Loud, type("Quiet", (weakref.ref,), {})))
def referent(kind):
    target = Getter()
    reference, seen = kind(target), []
    for step in range(8):
        seen.append(type(reference()).__name__)
        if step == 5:
            del target
    return seen


class Equal:
    def __eq__(self, other):
        return True

    def __hash__(self):
        return 1


@cases(*each(Getter, Equal, lambda: Getter, frozenset, int, set))
def weak_keys(make):
    first, second, table = make(), make(), weakref.WeakKeyDictionary()
    reference = weakref.ref(first)
    table[first] = 1
    seen = [table[first], second in table, table.get(second), reference is weakref.ref(first)]
    marks = {reference: "mark"}
    del first
    return seen, len(table), marks[reference], reference in marks
