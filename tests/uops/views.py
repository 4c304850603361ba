# uops: _BINARY_OP_SUBSCR_MEMORYVIEW _STORE_SUBSCR_MEMORYVIEW _CALL_LEN_MEMORYVIEW
from array import array

from driver import cases

FORMATS = "BbhHiIqQfd?c"


def view_of(data, item_format, shape=None, step=1):
    whole = memoryview(data)
    return (whole.cast(item_format, shape) if shape else whole.cast(item_format))[::step]


@cases(
    *((bytearray(range(200, 232)), item_format, 1, 1) for item_format in FORMATS),
    (bytes(range(32)), "h", -2, -1),
    (bytearray(32), "d", 1, 4),
    (bytearray(32), "d", 1, -5),
    (bytearray(32), "d", 1, 1.0),
)
def load(data, item_format, step, index):
    view = view_of(data, item_format, step=step)
    return view[index], len(view)


@cases(
    *((bytearray(16), item_format, 100) for item_format in FORMATS),
    (bytearray(16), "B", 256),
    (bytearray(16), "b", -129),
    (bytearray(16), "I", -1),
    (bytearray(16), "f", 0.1),
    (bytearray(16), "f", 1e39),
    (bytearray(16), "d", 0.1),
    (bytearray(16), "i", 0.5),
    (bytes(16), "B", 1),
)
def store(data, item_format, value):
    view_of(data, item_format)[1] = value


@cases((bytearray(range(24)), 1, 2), (bytearray(range(24)), -1, -3), (bytearray(range(24)), 2, 0))
def two_axes(data, row, column):
    view = view_of(data, "i", (2, 3))
    view[row, column] += 1
    return view[row, column], len(view)


@cases((bytearray(8),), (array("B", range(8)),))
def stores_show_on_both_sides(data):
    view = view_of(data, "H")
    before = data[0], view[1]
    view[0] = 0x1234
    data[2] = 7
    return before, data[0], view[1]


@cases((bytearray(8), False), (bytearray(8), True))
def released(data, is_released):
    view = memoryview(data)
    first = view[0]
    (view.tolist, view.release)[is_released]()
    return first + view[0]
