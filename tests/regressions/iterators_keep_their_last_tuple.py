# mode: eager
# An item that its container has let go lives on in the tuple that the iterator will use again.
class Noisy:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        print("freed", self.name)


def enumerated(items):
    for i, item in enumerate(items):
        item = items[i] = item.name
        print(item)


def zipped(items):
    for i, item in zip(range(99), items):
        del item
        items[i] = None
        print(i)


def mapped(items):
    items = dict(enumerate(items))
    for i, item in items.items():
        item = items[i] = item.name
        print(item)


def packed(items):
    for pair in enumerate(items):
        items[pair[0]] = None
        print(pair[0])


def stepped(items):
    pairs = enumerate(items)
    for _ in range(len(items)):
        items[next(pairs)[0]] = None
        print("step")


def held(items):
    for i, item in enumerate(items):
        items[i] = None
        print(item.name)


for function in enumerated, zipped, mapped, packed, stepped, held:
    function([Noisy(i) for i in range(9)])
