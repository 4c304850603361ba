"""While a frame or a container lets go of its values, one finalizer gives a `__del__` to the class of the others."""

from itertools import starmap

log = []


class Token:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        self.action()


class Plain:
    def __init__(self, action):
        self.action = action


SOURCE = """
class Box:
    def __init__(self, name):
        self.name = name

def in_locals(make, action):
    before = None
    token = make(action)
    before, after = Box("before"), [Box("after"), Box(Box("inner").name)]
    return len(after)

def inlined(make, action):
    return in_locals(make, action) + 1

def in_tuple(make, action):
    token = make(action)
    values = Box("first"), token, Box("last")
    del token
    del values

def in_generator(make, action):
    def body():
        yield
        before = None
        token = make(action)
        before, after = Box("before"), Box("after")
    return [*body()]
"""

for name in ("in_locals", "inlined", "in_tuple", "in_generator"):
    for usual in (Token, Plain):
        space = {}
        exec(compile(SOURCE, __file__, "exec"), space)

        def give(space=space):
            space["Box"].__del__ = lambda self: log.append(self.name)

        results = [*starmap(space[name], [(usual, int)] * 40 + [(Token, give)])]
        print(name, usual.__name__, results[-1], log)
        log.clear()
