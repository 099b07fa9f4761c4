"""The loops that NumPy cannot do in one pass.

They are compiled once, cached on disk, and release the GIL. Each runs along a row of pixels in its
innermost loop, so that the compiler can use SIMD, and adds in one fixed order, so that a result does
not depend on how the cube was chunked.
"""

import numpy as np
from numba import njit, uint64

kernel = njit(nogil=True, cache=True, error_model="numpy")

_LANE = 512  # pixels handled together, so that their sums stay in the first-level cache
SUM, MEAN, VARIANCE, SD = range(4)


@kernel
def moment(table: np.ndarray, which: int) -> np.ndarray:
    """For each column, the SUM, MEAN, VARIANCE or SD of the values that are not NaN, in double precision."""
    result = np.empty(table.shape[1], table.dtype)
    sums, squares, counts = np.empty(_LANE), np.empty(_LANE), np.empty(_LANE, np.int32)
    zero = table.dtype.type(0)
    for start in range(0, table.shape[1], _LANE):
        width, first = uint64(min(_LANE, table.shape[1] - start)), uint64(start)
        sums[:], counts[:] = 0, 0
        for row in range(len(table)):
            for pixel in range(width):
                value = table[row, first + pixel]
                sums[pixel] += value if value == value else zero
                counts[pixel] += value == value
        for pixel in range(width):
            sums[pixel] /= min(counts[pixel], 1) if which == SUM else counts[pixel]
        if which >= VARIANCE:
            squares[:] = 0
            for row in range(len(table)):
                for pixel in range(width):
                    value = table[row, first + pixel]
                    deviation = value - sums[pixel]
                    squares[pixel] += deviation * deviation if value == value else 0.0
            for pixel in range(width):
                sums[pixel] = squares[pixel] / max(counts[pixel] - 1, 0)
        for pixel in range(width):
            result[first + pixel] = np.sqrt(sums[pixel]) if which == SD else sums[pixel]
    return result


ADD, MULTIPLY, LEAST, GREATEST = range(4)


@kernel
def accumulate(table: np.ndarray, operation: int) -> np.ndarray:
    """Each column's running value, kept in double precision. NaN is skipped, and stays where it is."""
    result, running = np.empty_like(table), np.empty(_LANE)
    for start in range(0, table.shape[1], _LANE):
        width, first = uint64(min(_LANE, table.shape[1] - start)), uint64(start)
        running[:] = (0.0, 1.0, np.inf, -np.inf)[operation]
        for row in range(len(table)):
            for pixel in range(width):
                old, value = running[pixel], np.float64(table[row, first + pixel])
                chosen = value if (value < old) == (operation == LEAST) else old
                new = old + value if operation == ADD else old * value if operation == MULTIPLY else chosen
                running[pixel] = new if value == value else old
                result[row, first + pixel] = new if value == value else value
    return result


@kernel
def first_known(table: np.ndarray, direction: int) -> np.ndarray:
    """For each column, the first value that is not NaN, from the top or with -1 from the bottom."""
    result = np.full(table.shape[1], np.nan, table.dtype)
    for step in range(len(table)):
        row = table[step if direction > 0 else len(table) - 1 - step]
        for pixel in range(len(row)):
            found, value = result[pixel], row[pixel]
            result[pixel] = found if found == found else value
    return result


@kernel
def compact(table: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Each column with its flagged values moved to the top, and NaN below them."""
    result, counts = np.full_like(table, np.nan), np.empty(_LANE, np.uint64)
    gap = table.dtype.type(np.nan)
    for start in range(0, table.shape[1], _LANE):
        width, first = uint64(min(_LANE, table.shape[1] - start)), uint64(start)
        counts[:] = 0
        for row in range(len(table)):
            for pixel in range(width):
                value, kept = table[row, first + pixel], flags[row, first + pixel]
                result[counts[pixel], first + pixel] = value if kept else gap
                counts[pixel] += uint64(kept)
    return result


@kernel
def interpolate(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Each column with straight lines across its gaps. `places` are those of the rows."""
    result = table.copy()
    previous = np.full(table.shape[1], -1)  # the last row with a value
    for row in range(len(table)):
        for pixel in range(table.shape[1]):
            high, start = table[row, pixel], previous[pixel]
            if high == high:
                for gap in range(start + 1 if start >= 0 else row, row):
                    low, share = (
                        table[start, pixel],
                        (places[gap] - places[start]) / (places[row] - places[start]),
                    )
                    result[gap, pixel] = low if low == high else low * (1 - share) + high * share
                previous[pixel] = row
    return result


def load(dtype: type) -> None:
    """Load or compile every kernel for one type now, so that no job waits for it."""
    from lineo_processes import ordering  # which builds on this module

    table: np.ndarray = np.zeros((2, 2), dtype)
    moment(table, SUM)
    accumulate(table, ADD)
    first_known(table, 1)
    compact(table, table > 0)
    interpolate(table, np.arange(2.0))
    ordering.order(table)
    ordering.sort(table)
    ordering.quantiles(table, np.zeros(1))
    ordering.quantiles(np.zeros((9, 2), dtype), np.zeros(1))
