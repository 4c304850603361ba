# mode: eager
def names(n, first):
    for i in range(n):
        if i >= first:
            half = i * 0.5
            twice = i * 2
    return sorted(locals())


def last(n, first):
    for i in range(n):
        if i >= first:
            half = i * 0.5
    return half


for _ in range(50):
    names(20, 10), last(20, 10)
print(names(20, 100))
try:
    print(last(20, 100))
except UnboundLocalError as error:
    print(error)
