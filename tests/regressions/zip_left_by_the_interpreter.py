# mode: eager
"""A `zip` that the interpreter has begun keeps its last items, and lets go of them from left to right."""

log = []


class T:
    def __init__(self, n):
        self.n = n

    def __del__(self):
        log.append(self.n)


# Each loop is new code, so that it is first recorded at its end, or at its first plain numbers.
for count in range(1, 6):
    for left, right in (("T(0)", ""), ("1", "2")):
        firsts, seconds = ("".join(f"T({start + i})," for i in range(count)) for start in (10, 20))
        exec(f"for x in zip([{firsts}{left}], [{seconds}{right}]): del x; log.append('round')")
        print(log)
        log.clear()
