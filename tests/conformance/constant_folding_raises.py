"""An operation on known constants raises when it is reached, on its own line, and never earlier."""

N = 20000
TEMPLATE = """
def run(n):
    zero = 0; one = 1; fzero = 0.0; big = 65; text = 'ab'; pair = (4, 5); nothing = None
    steps = errors = 0
    last = None
    for i in range(n):
        zero = 0; one = 1; fzero = 0.0; big = 65; text = 'ab'; pair = (4, 5); nothing = None
        steps += 1
        try:
            if i >= {start}:
                {statement}
            steps += 1
        except Exception as e:
            errors += 1
            last = (type(e).__name__, str(e), e.__traceback__.tb_lineno)
    return steps, errors, last
"""
STATEMENTS = [
    "one // zero",
    "one % zero",
    "one / fzero",
    "one << -one",
    "fzero ** -one",
    "pair[big]",
    "text[one + one]",
    "text + one",
    "one < text",
    "-text",
    "len(one)",
    "nothing.real",
    "a, b, c = pair",
    "int(text)",
    "last = (one + one) ** big",
    "last = len(pair) + len(text)",
    "a, b = pair; last = a - b",
    "last = pair[-one] * text",
    "last = (one / one, one // one, one is nothing)",
]


def run(statement, start):
    space = {}
    exec(TEMPLATE.format(statement=statement, start=start), space)
    return space["run"](N + 5)


for text in STATEMENTS:
    print(text, run(text, N))
for text in STATEMENTS[::3] + STATEMENTS[-5:]:
    print("always", text, run(text, 0))
