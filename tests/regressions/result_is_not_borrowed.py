# mode: eager
# The recorder's visit ends between `+=` and its store, which the interpreter must be given a new reference for.
log = []
int2 = 100
dict5 = {0: 5, 1: 6, 2: 7}

def gen6(count7):
    try:
        raise KeyError(count7)
    except KeyError:
        for count8 in range(count7):
            yield count8

def pump9(int10, float11):
    int15 = 1
    table16 = {'a': 1, 'b': 2, 'c': 3}
    dict17 = dict5
    list18 = [3, 1, 4, 1, 5]
    for clock12 in range(40):
        try:
            log.append(dict17.setdefault(clock12 % 5, next(gen6(clock12 & 3), 0) & int10))
            list18 += (table16.get('abcd'[clock12 % 3 % 4], 0), int15)
            list18[:] = list18[-6:]
            float11 += int10 + 0.5
            list18 = list4
        except Exception as error:
            pass
        yield int2

def worker13(*arguments):
    [log.append(item) for item in pump9(*arguments)]
for arguments in [(1, 1.5), (0, 0.0)]:
    worker13(*arguments)
print(log)
