"""Builtins can be shadowed, replaced, restored or supplied privately while hot code uses them."""

import builtins

N = 22000
SOURCE = """
def loop(n, change):
    total = 0
    data = (1, 2, 3)
    for i in range(n):
        if i == {}:
            change()
        total += len(data) + abs(-i) + isinstance(i, int) + (type(i) is int)
        for j in range(2):
            total += j
    return total
""".format(N)


def scenario(label, make_change, table=builtins):
    space = {"__builtins__": table}
    exec(SOURCE, space)
    saved = dict(vars(builtins))
    try:
        result = space["loop"](N + 20, make_change(space))
    except NameError as e:
        result = str(e)
    finally:
        vars(builtins).update(saved)
    print(label, result, space["loop"](50, None))


private = dict(vars(builtins))
cloned = vars(builtins).copy()
scenario("private table", lambda g: lambda: private.update(abs=lambda v: 0), private)
scenario("copied table", lambda g: lambda: cloned.update(len=lambda v: 1000), cloned)
scenario("shadow len", lambda g: lambda: g.update(len=lambda v: -5))
scenario("shadow range", lambda g: lambda: g.update(range=lambda v: [100]))
scenario("shadow int", lambda g: lambda: g.update(int=str))
scenario("replace abs", lambda g: lambda: setattr(builtins, "abs", float))
scenario("replace isinstance", lambda g: lambda: setattr(builtins, "isinstance", lambda a, b: 9))
scenario("delete abs", lambda g: lambda: delattr(builtins, "abs"))
scenario("rebinding __builtins__ is too late", lambda g: lambda: g.update(__builtins__={}))
