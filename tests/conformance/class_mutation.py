"""Edits to a class or any of its bases are visible at once to hot attribute reads, calls and operators."""

N = 22000
SOURCE = """
class Meta(type):
    pass
class Root(metaclass=Meta):
    factor = 2
    def area(self):
        return self.size * self.factor
    def __getitem__(self, k):
        return k & 3
    def __len__(self):
        return 4
    def __add__(self, k):
        return k
class Middle(Root):
    @property
    def half(self):
        return self.size // 2
class Leaf(Middle):
    def __init__(self):
        self.size = 10

def loop(n, at, change):
    obj = Leaf()
    total = 0
    for i in range(n):
        total += obj.area() + Leaf.factor
        if i == at:
            exec(change)
        try:
            total += obj.area() + obj.half + obj[i] + len(obj) + (obj + 1) + Leaf.factor + Leaf().size
        except (AttributeError, TypeError) as e:
            return total, i, str(e)
    return total
"""
for change in (
    "Root.factor = 0.5",
    "Middle.factor = 100",
    "Leaf.area = lambda self: -1",
    "Root.area = staticmethod(lambda: 77)",
    "obj.area = lambda: 5000",
    "del Root.area",
    "Middle.half = 9",
    "del Middle.half; Root.__getattr__ = lambda self, name: len(name)",
    "Root.size = property(lambda self: 1, lambda self, v: None)",
    "Leaf.__getattribute__ = lambda self, name: (lambda: 3) if name == 'area' else 6",
    "Root.__getitem__ = lambda self, k: -k",
    "Leaf.__len__ = lambda self: 0; Middle.__add__ = lambda self, k: NotImplemented",
    "Leaf.__init__ = lambda self: setattr(self, 'size', 123)",
    "Leaf.__init__ = lambda self: 1",
    "Meta.factor = property(lambda cls: 31)",
):
    space = {}
    exec(SOURCE, space)
    print(change, "->", space["loop"](N + 10, N, change))
