# mode: eager
def finished():
    return 5
    yield


def context():
    try:
        raise KeyError(1)
    except KeyError:
        try:
            next(finished())
        except StopIteration as stop:
            return repr(stop.__context__)


print({context() for _ in range(50)})
