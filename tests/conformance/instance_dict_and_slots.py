"""Instance attributes stay right when __dict__ is exposed, replaced or outgrown, or a slot is emptied."""

N = 22000
SOURCE = """
class Plain:
    y = -1
    def __init__(self):
        self.x = 1
        self.y = 2
class Slotted:
    __slots__ = ('x', 'y')
    __init__ = Plain.__init__
class Watchful(dict):
    def __getitem__(self, key):
        return 0

def loop(obj, n, at, change):
    total = 0
    for i in range(n):
        obj.x = i
        if i == at:
            exec(change, globals(), {'obj': obj})
        try:
            total += obj.x + obj.y
        except AttributeError as e:
            total += 1000000
            error = str(e).rpartition('.')[2]
            print('   ', i, error)
    return total
"""
CASES = [
    ("Plain", "obj.__dict__['y'] = 0.5"),
    ("Plain", "obj.__dict__ = {'y': 40, 'x': 30}"),
    ("Plain", "obj.__dict__ = Watchful(x=3, y=4)"),
    ("Plain", "vars(obj).clear()"),
    ("Plain", "del obj.__dict__"),
    ("Plain", "del obj.y"),
    ("Plain", "del obj.x"),
    ("Plain", "for k in range(60): setattr(obj, f'a{k}', k)"),
    ("Plain", "vars(obj)[7] = 'not a name'"),
    ("Plain", "twin = Plain(); twin.__dict__ = obj.__dict__; twin.y = 900"),
    ("Plain", "Plain.__setattr__ = lambda self, name, value: None"),
    ("Slotted", "del obj.y"),
    ("Slotted", "Slotted.y.__set__(obj, 2.5)"),
    ("Slotted", "Slotted.y = Slotted.x"),
]
for kind, change in CASES:
    space = {}
    exec(SOURCE, space)
    obj = space[kind]()
    total = space["loop"](obj, N + 3, N, change)
    print(kind, change, "->", total, list(getattr(obj, "__dict__", {}).items())[:3])
