# mode: eager
def first(options):
    return options.get("a")
def second(options):
    return options.get("b")
def last(options):
    return options.get("e")
for options in [dict(a=1, b=2, c=3, d=4, e=5)] * 6 + [{}] * 6:
    print(first(options), second(options), last(options))
