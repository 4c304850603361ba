# mode: eager
# Operands and the parts of objects that are never built are let go in the interpreter's order.
import collections, functools, itertools

log = []


class T:
    def __init__(s, n):
        s.n = n

    def __del__(s):
        log.append(s.n)


class A:
    def __init__(s, a=None, b=None, **c):
        a = None
        log.append("init")

    def go(s, a):
        a = None
        log.append("go")

    def __call__(s, a, b=None):
        a = None
        log.append("call")

    def __getitem__(s, a):
        a = None
        log.append("get")

    def __setitem__(s, a, b):
        a = b = None
        log.append("set")

    def __neg__(s):
        s = None
        log.append("neg")

    def __abs__(s):
        s = None
        log.append("abs")

    def __add__(s, o):
        o = None
        log.append("add")

    def __contains__(s, o):
        o = None
        log.append("in")


class B(A):
    def __del__(s):
        log.append("B")


class K:
    def __setitem__(s, a, b):
        log.append("ks")

    def __call__(s, a, b):
        log.append("k")

    def __init__(s, a=0, b=0):
        log.append("ki")


class M(dict):
    def __missing__(s, k):
        k = None
        log.append("miss")


class D(dict):
    def __del__(s):
        log.append("D")


class S1:
    __slots__ = ("z",)


class S2(S1):
    __slots__ = ("a",)

    def __init__(s, z, a):
        s.z = z
        s.a = a


class N:
    def __new__(c, a):
        a = None
        log.append("new")


class H:
    def __init__(s, n):
        s.t = T(n)


def gen(*a):
    yield from a


def clo(t, u):
    return lambda d=u: t


def clo2(t, u):
    def f(d=u, *, e=T(3)):
        return t

    del u
    return f


def kw(**k):
    log.append("kw")


def two(a, b):
    log.append("two")


def drop(a):
    a = None
    log.append("drop")


def echo():
    yield
    yield log.append("echo")


def bad():
    yield T(1)
    yield T(2)
    raise KeyError


P = collections.namedtuple("P", "a b")
a = A()
k = K()
m = M()
for _ in range(40):
    A(), K(), H(0), B()
log.clear()
STATEMENTS = [
    "a(T(1))",
    "a(T(1),T(2))",
    "a(*(T(1),))",
    "a[T(1)]=T(2)",
    "-B()",
    "abs(B())",
    "a+T(1)",
    "T(1) in a",
    "m[object()]",
    "A(a=T(1))",
    "A(*[T(1)])",
    "N(T(1))",
    "S2(T(1),T(2))",
    "clo(T(1),T(2))",
    "clo2(T(1),T(2))",
    "k(T(1),T(2))",
    "k(*(T(1),T(2)))",
    "K(b=T(1),a=T(2))",
    "two(b=T(1),a=T(2))",
    "two(*[T(1),T(2)])",
    "kw(a=T(1),b=T(2))",
    "P(T(1),T(2))",
    "slice(T(1),T(2))",
    "zip([T(1)],[T(2)])",
    "enumerate([T(1)])",
    "{1:T(1),2:T(2)}.items()",
    "gen(T(1),T(2))",
    "next(gen(T(1),T(2)))",
    "next(gen(T(1),T(2)),T(3))",
    "max([T(1),T(2),T(0)],key=lambda t:t.n)",
    "min(gen(T(1),T(2),T(0)),key=lambda t:T(t.n+5).n)",
    "tuple(bad())",
    "list(bad())",
    '"".join(bad())',
    "sorted(bad())",
    'getattr(T(1),"x",T(2))',
    "isinstance(T(1),int)",
    "{}.get(T(1),T(2))",
    "{}.pop(T(1),T(2))",
    "[T(1),T(2)][0:1]",
    "x,*y=T(1),T(2),T(3);x=y=0",
    "x,y=[T(1),T(2),T(3)]",
    "[T(1)]+[T(2)]",
    "T(1)==T(2)",
    "T(1) is T(2)",
    "(T(1),)==(T(2),)",
    "T(1) in [T(2)]",
    "[T(1)].append(T(2))",
    "H(1).t",
    "H(1).x=T(2)",
    "{T(1):T(2)}",
    "len([T(1),T(2)])",
    "[T(1),T(2)][T(3).n-3]=T(4)",
    "[T(1),T(2)].pop()",
    "for x in [T(1),T(2)]: del x; log.append(0)",
    "for x in zip([T(1),T(2)],[T(3)]): del x; log.append(0)",
    "for x,y in zip([T(1),T(2),T(5)],[T(3),T(4)]): log.append(0)",
    "for x,y in {1:T(1),2:T(2)}.items(): log.append(0)",
    "[0 for x,y in enumerate([T(1),T(2),T(3)])]",
    "[0 for x,y in zip([T(1),T(2)],[T(3),T(4),T(5)])]",
    "a.go(*(T(1),))",
    'a.go(**{"a":T(1)})',
    "k[T(1)]=T(2)",
    "A(b=T(1),c=T(2))",
    "for x in map(drop, [T(1),T(2)]): log.append(0)",
    "for x in {T(1)}: del x; log.append(0)",
    "g=echo();next(g);g.send(T(1))",
    "functools.cache(drop)(T(1))",
    "for x in itertools.product([T(1)],[T(2)]): del x; log.append(0)",
    "set(map(drop,[T(1),T(2)]))",
    "slice(T(1),T(2),T(3))",
    "B()[T(1):T(2)]",
    "B()[T(1):T(2):T(3)]",
    "B()[T(1):T(2)]=T(3)",
    'B().go(*(),**{"a":T(1)})',
    "M({1:T(1)})[T(2)]",
    "D()[T(1)]=T(2)",
    "it=reversed([T(1),T(2)]);[0 for x in it];log.append(0)",
]
for statement in STATEMENTS:
    exec(f"def f():\n try:\n  {statement}\n except Exception: log.append('raised')\n log.append('end')")
    for _ in range(8):
        log.clear()
        f()
    print(statement, log)
