"""Functions with hundreds of locals, constants, loops and long jumps give the same results when hot."""

N = 20000


def build(lines, **names):
    exec("\n".join(lines), names)
    return names["f"]


def many_locals():
    lines = ["def f(n, late):"] + [f"    v{k} = {k + 1000}" for k in range(300)]
    lines += [
        "    for i in range(n):",
        "        v299 += v256 - v0",
        "        v257, v1 = v1 + 1, v257",
        "        if i == late:",
        "            v256 = 0.5",
        "    return v299, v257, v1, v43",
    ]
    return build(lines)(N + 10, N)


def many_loops():
    lines = ["def f(n):", "    t = 0"]
    for k in range(270):
        lines += ["    for i in range(n):", f"        t += {k % 9}"]
    f = build(lines + ["    return t"])
    return f(N), f(3)


def long_jumps():
    lines = [
        "def f(n, late):",
        "    t = i = 0",
        "    while i < n:",
        "        i += 1",
        "        try:",
        "            if i & 1 or i > late:",
    ]
    lines += [f"                t = (t + {k + 300}) ^ {k}" for k in range(90)]
    lines += [
        "            t += 1 // (n - i)",
        "        except ZeroDivisionError as e:",
        "            return t, e.__traceback__.tb_lineno",
    ]
    return build(lines)(N + 10, N)


def many_names():
    lines = ["def f(n, late):", "    if n < 0:"] + [f"        g{k}" for k in range(300)]
    lines += [
        "    t = 0",
        "    for i in range(n):",
        "        t += g299 + g128 + g256.real",
        "        if i == late:",
        "            globals()['g299'] = -1",
        "    return t",
    ]
    return build(lines, **{f"g{k}": k for k in range(300)})(N + 10, N)


def deep_stack():
    expression = "last"
    for k in range(60):
        expression = f"(i + {k}) - ({expression})"
    lines = [
        "def f(values):",
        "    t = 0",
        "    for i, last in enumerate(values):",
        f"        t += {expression}",
        "    return t",
    ]
    return build(lines)([1] * N + [2**63, 0.5])


for scenario in (many_locals, many_loops, long_jumps, many_names, deep_stack):
    print(scenario.__name__, scenario())
