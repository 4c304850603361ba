"""Dropping a reference can run arbitrary code; facts learned before the drop must be rechecked after it.
A value in use stays alive even if its container lets go of it."""

N = 22000
RATE = 1


class Trap:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        if self.action:
            self.action()


class State:
    bonus = 0

    def __init__(self):
        self.value = 1
        self.slot = None


SOURCE = """
def loop(state, data, n, at, action):
    total = 0
    for i in range(n):
        state.slot = Trap(action if i == at else None)
        try:
            total += state.value + data[2] + RATE + state.bonus
            state.slot = None
            total += state.value + data[2] + RATE + state.bonus
        except (IndexError, AttributeError) as e:
            return total, i, str(e)
    return total
"""
for label, make in (
    ("field", lambda s, d: lambda: setattr(s, "value", 0.5)),
    ("deleted field", lambda s, d: lambda: delattr(s, "value")),
    ("list", lambda s, d: d.clear),
    ("global", lambda s, d: lambda: globals().update(RATE=1000)),
    ("class", lambda s, d: lambda: setattr(State, "bonus", 2**40)),
    ("sees new value", lambda s, d: lambda: print("slot is", s.slot)),
):
    exec(SOURCE)
    state, data = State(), [1, 2, 3]
    print(label, loop(state, data, N + 5, N, make(state, data)))


def release(holder, events):
    holder.slot = None
    events.append("released")
    return 0


def use(obj, _, events):
    events.append("used")


def borrowed(n):
    holder, events, orders = State(), [], {}
    for _ in range(n):
        holder.slot = Trap(lambda: events.append("died"))
        use(holder.slot, release(holder, events), events)
        key = tuple(events)
        orders[key] = orders.get(key, 0) + 1
        events.clear()
    return orders


print(borrowed(N))
