# uops: _LOAD_ATTR_CACHED _LOAD_ATTR_METHOD_CACHED _STORE_ATTR_CACHED _TO_BOOL_PLAIN _CALL_ISINSTANCE_PLAIN
# uops: _CALL_GETATTR _CALL_HASATTR _CALL_CALLABLE _CALL_BOOL_1 _CALL_ALLOC _CALL_OBJECT_INIT _LOAD_ATTR_OWN_CLASS
# uops: _LOAD_SUPER_ATTR_BOUND _MAKE_FUNCTION_PLAIN _SET_FUNCTION_ATTRIBUTE _PY_FRAME_EX _CREATE_INIT_FRAME_EX
# uops: _DO_CALL_FUNCTION_EX _DICT_MERGE_EMPTY _DICT_MERGE _PY_FRAME_KW _LOAD_ATTR_PROPERTY_FRAME _CALL_OBJECT_SETATTR
# uops: _LOAD_ATTR_CLASS_VARIABLE _LOAD_ATTR_INHERITED_VARIABLE _STORE_ATTR_CLASS_VARIABLE _CALL_ID _CALL_ISSUBCLASS
# uops: _CALL_NON_PY_GENERAL _CALL_CLASS_GENERAL _CALL_KW_NON_PY _CALL_ISINSTANCE_FRAME
import sys
import types
from collections.abc import Sized
from dataclasses import dataclass

from driver import cases, check, each


class ByTruth(type):
    def __instancecheck__(cls, value):
        return value


class Truthy(metaclass=ByTruth):
    def __repr__(self):
        return "Truthy()"


class Base:
    shared = "class"

    def __init__(self, *args, **keywords):
        super().__init__()
        self.own = args, keywords

    def method(self):
        return type(self).__name__


class Derived(Base):
    def __init__(self, *args):
        super().__init__(*args)


class Slots:
    __slots__ = ("own", "shared")
    method = Base.method


class Computed(Base):
    shared = property(lambda self: "property", lambda self, value: None)


class Forgiving(Base):
    def __getattr__(self, name):
        return "forgiven"


class Liar(Base):
    __class__ = Derived


class Empty:
    pass


class Error(Exception, Base):
    pass


class Table(dict, Base):
    pass


def crowd():
    made = [type(f"Class{i}", (Base,), {})() for i in range(12)]
    made[1].method = lambda: "hidden"
    made[2].__dict__["shared"] = "instance"
    made[3].__dict__ = {"own": 1}
    others = [Slots(), Computed(), Forgiving(), Liar(), Error(), Table(), types.SimpleNamespace(), Base]
    return made + others + [0, "", [1], None]


CROWD = crowd()


def attempt(action):
    try:
        return action()
    except (AttributeError, TypeError) as error:
        return str(error)


@cases(())
def megamorphic():
    seen = []
    for owner in CROWD:
        seen.append((attempt(lambda: owner.shared), attempt(lambda: owner.own), attempt(lambda: owner.method())))
        seen.append((getattr(owner, "shared", "default"), hasattr(owner, "absent"), hasattr(owner, "method")))
        seen.append((not owner, isinstance(owner, (Derived, int)), callable(owner), owner.__class__.__name__))
    return seen


@cases(())
def megamorphic_stores():
    owners = [type(owner)() for owner in CROWD[:18]]
    for owner in owners * 2:
        owner.shared = len(owners)
        owner.own = owner.shared
    return [list(getattr(owner, "__dict__", {}).items()) for owner in owners]


@cases(())
def changed_classes():
    class Changing:
        value = property(lambda self: 1)

    owner, seen = Changing(), []
    for step in range(40):
        seen.append((owner.value, getattr(owner, "late", None)))
        if step == 10:
            Changing.value.__init__(lambda self: 2)
        if step == 20:
            Changing.late = "class"
        if step == 30:
            owner.late = "instance"
    return seen


check(lambda x: bool(x), *each(0, 2, 0.0, "", "a", [], (1,), {}, {1}, None, True, 1 << 70, range(0)))
check(lambda cls: type(cls()).__name__, *each(Empty, Slots, Derived, object))


def target(a, b=2, /, c=3, *rest, d=4, **others):
    return a, b, c, rest, d, others


check(lambda x: (target(x), target(x, a=5, c=6, z=7), target(1, 2, 3, 4, d=x)), (1,))
check(lambda x: target(1, 2, 3, c=x), (1,))
UNPACKED = [
    ((1,), {}),
    ([1, 2], {}),
    ("abcd", {"d": 1}),
    ((), {}),
    (1, {}),
    ((1,), 1),
    ((1,), {1: 1}),
    ((1,), {"z": 1}),
]
check(lambda args, keywords: target(*args, **keywords), *UNPACKED)
check(lambda args, keywords: target(*args, z=0, **keywords), *UNPACKED)
check(lambda args, keywords: (Derived(*args).own, max(*args, **keywords)), *UNPACKED)


@cases(*each(1, 2.5))
def closures(step):
    def add(x: int, times=2, *, offset=step):
        return x * times + offset + step

    first = add(1)
    step += 1
    return first, add(1), add.__module__, add.__qualname__, add.__annotations__, add.__defaults__, add.__kwdefaults__


@dataclass(frozen=True)
class Frozen:
    first: int
    second: int = 2


@dataclass(frozen=True, slots=True)
class FrozenSlots:
    first: int


check(lambda cls: cls(1), *each(Frozen, FrozenSlots))
check(
    lambda cls, name: object.__setattr__(cls(), name, 1), (Empty, "a"), (Slots, "a"), (Computed, "shared"), (Empty, 1)
)
check(lambda owner: object.__setattr__(owner, "a", 1), *each(Empty(), Empty, 1))


def count_up(cls, change):
    for step in range(200):
        made = cls()
        if step == 190:
            change()
    return made.serial, made.name(), cls.count


@cases(*each("nothing", "method", "descriptor", "shadow", "bases", "delete", "constant"))
def counted(change):
    class Root:
        def name(self):
            return "root"

    class Other:
        def name(self):
            return "other"

    class Counter(Root):
        count = 0
        step = 1

        def __init__(self):
            Counter.count += self.step
            self.serial = self.count

    class Child(Counter):
        pass

    changes = {
        "nothing": lambda: Child.count,
        "method": lambda: setattr(Root, "name", lambda self: "patched"),
        "descriptor": lambda: setattr(Counter, "step", property(lambda self: 7)),
        "shadow": lambda: setattr(Child, "count", "own"),
        "bases": lambda: setattr(Counter, "__bases__", (Other,)),
        "delete": lambda: delattr(Counter, "count"),
        "constant": lambda: setattr(Counter, "step", 1000),
    }
    # The code is copied, since it is compiled for one class.
    loop = types.FunctionType(count_up.__code__.replace(), globals())
    Counter.__init__.__code__ = Counter.__init__.__code__.replace()
    return loop(Child, changes[change])


check(
    lambda cls, base: issubclass(cls, base), (Derived, Base), (Base, (int, Base)), (int, Base), (1, Base), (list, Sized)
)
check(lambda x: (sorted(x, reverse=True), dict(x=x), x.__len__()), *each([1, 2], "ba", 1))
check(lambda x: isinstance(x, Sized), *each([], 1, Empty()))
check(lambda x: isinstance(x, Truthy), *each([], 1, Truthy()))
check(lambda x: id(x) == id(x), *each([], Empty))


EVENTS = []


@cases(())
def audited():
    if not EVENTS:
        for step in range(50):
            id(EVENTS)
            if step == 40:
                sys.addaudithook(lambda event, _: event == "builtins.id" and len(EVENTS) < 20 and EVENTS.append(step))
    return EVENTS[:9]


class Finalized:
    def __init__(self, size):
        self.size = size + 1

    def __del__(self):
        pass


check(lambda cls, size: cls(size).size, (Finalized, 1), (Finalized, None), (int, 1))
