# uops: _NUMPY_BINARY_OP _NUMPY_COMPARE_OP _NUMPY_TO_BOOL _NUMPY_UNARY_NEGATIVE _NUMPY_UNARY_INVERT _NUMPY_CALL_ABS
# uops: _NUMPY_CALL_UFUNC _NUMPY_BINARY_OP_SUBSCR _NUMPY_STORE_SUBSCR _NUMPY_CALL_LEN _NUMPY_LOAD_ATTR_ARRAY
# uops: _NUMPY_CALL_ARRAY_ITEM _NUMPY_GET_ITER _NUMPY_CALL_ENUMERATE _NUMPY_CALL_ZIP _NUMPY_FOR_ITER
# uops: _NUMPY_FOR_ITER_TUPLES _NUMPY_UNPACK_SEQUENCE _NUMPY_TO_INDEX _NUMPY_TO_INDICES _NUMPY_TO_FLOATS
# uops: _NUMPY_FLOAT64_TO_FLOAT _NUMPY_CALL_ROUND _NUMPY_CALL_MIN _NUMPY_CALL_MAX _NUMPY_FINISH_SUM
# uops: _NUMPY_CALL_SCALAR_CLASS _NUMPY_CALL_SCALAR_ITEM _NUMPY_CALL_CONJUGATE _NUMPY_LOAD_ATTR_COMPLEX
import gc
import heapq
import math

import numpy as np
from driver import cases, each

np.seterr(all="raise")
np.set_printoptions(override_repr=lambda values: f"{values.dtype.str} {values.tolist()}")

GRID = np.arange(1, 13).reshape(3, 4)
GRIDS = [GRID.astype(dtype) for dtype in ("?", "u1", "i4", "u8", "f4", "f8", "c16", ">i4", "f2", "O")]


@cases(*((grid, 1, 2) for grid in GRIDS), (GRID, -1, np.int8(-4)), (GRID, 3, 0), (GRID, True, 0), (GRID.T, 3, 0))
def load(grid, row, column):
    return grid[row, column], grid[row][column], grid[row], grid.item(row, column)


@cases(
    *((grid, 3) for grid in GRIDS),
    (GRIDS[1], 256),
    (GRIDS[1], np.int64(256)),
    (GRIDS[2], -2.5),
    (GRIDS[2], math.nan),
    (GRIDS[4], 1e39),
    (GRIDS[5], 1j),
)
def store(grid, value):
    grid[0, 1] = value
    grid[2][-1] += value


@cases(*each(GRID, GRID[0], GRID[:0], np.array(1)))
def measure(values):
    return values.shape, values.size, values.ndim, len(values), gc.is_tracked(values.shape)


@cases(*each(GRID[0], GRID * 0.5, GRID[0, :3]))
def iterate(values):
    found = []
    for value in values:
        found.append(value)
    for index, (left, right) in enumerate(zip(values, values)):
        found.append(index * left + right)
    for index, value in enumerate(values, 1):
        found.append(index - value)
    first, second, third = values
    return found, first, second, third, sum(value * 2 for value in values)


@cases(
    (np.uint8(200), 55),
    (np.uint8(200), 56),
    (np.uint8(200), 256),
    (np.int8(-7), np.uint8(2)),
    (np.int64(2**62), np.int64(2)),
    (np.uint64(2**63), np.int64(-1)),
    (np.float32(1), 0.1),
    (np.float32(3), np.int32(2**24 + 1)),
    (np.float64(1e308), 10),
    (np.float64(1e-308), 1e-10),
    (np.float64(1), 0),
    (0.5, np.int16(3)),
    (np.float64(math.nan), np.float64(2)),
    (np.True_, np.True_),
)
def calculate(a, b):
    return a < b, a == b, min(a, b), max(a, b), np.maximum(a, b), a + b, a * b, a / b, a // b, a % b, a - b, a**2


@cases(*each(np.int8(-128), np.int8(5), np.uint16(0), np.float32(-2.5), np.float64(0.3), np.float64(math.inf)))
def convert(a):
    return not a, abs(a), -a, a.item(), float(a), round(a), int(a), np.float32(a), math.sin(a), 2j * a, ~a


@cases(*each(np.float64(2), np.float32(0.7), np.int64(9), 0.3, np.float64(-1), np.float64(1000)))
def ufuncs(a):
    return np.sign(a), np.isnan(a), np.sin(a), np.sqrt(a), np.log(a), np.exp(a), np.hypot(a, a)


@cases(*each(np.int32(1), np.uint8(2), np.int64(-4), np.float64(1), np.True_))
def as_index(index):
    return [1, 2, 3][index], "abc"[index], range(index)


@cases(
    (np.int64(3), 3),
    (np.int32(-1), np.int32(2)),
    (np.float64(0.5), 0.25),
    (np.float32(0.1), 0.1),
    (np.float64(math.nan), np.float64(1)),
)
def in_containers(a, b):
    heap = [(a, 1)]
    heapq.heappush(heap, (b, 0))
    return heap, {b: "found"}.get(a), (a, 1) in {(b, 1)}, (a,) == (b,), (a,) < (b,)


@cases(*each(np.complex128(1 + 2j), np.complex128(1e200j), np.complex64(1j)))
def complexes(z):
    return z.real, z.imag, z.conjugate(), abs(z), z * z + 1
