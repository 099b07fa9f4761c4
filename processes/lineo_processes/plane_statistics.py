"""Statistics of rows and of whole planes, whose values lie next to each other and need no copy."""

from functools import cache

import numpy as np
from numba import njit

_DIGIT = 16  # bits


# The compiler picks the order of a sum. Rows are never cut, so that is the same for every row.
@njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc"})
def row_moments(planes: np.ndarray, with_squares: bool) -> np.ndarray:
    """For each row, the sum, the number and the squared deviations of the values that are not NaN."""
    result = np.zeros((3, *planes.shape[:2]))
    for plane in range(len(planes)):
        for k in range(planes.shape[1]):
            row, total, count, squares = planes[plane, k], 0.0, 0, 0.0
            for pixel in range(len(row)):
                known = row[pixel] == row[pixel]
                total, count = total + (np.float64(row[pixel]) if known else 0.0), count + known
            mean = total / count
            for pixel in range(len(row) if with_squares else 0):
                squares += (row[pixel] - mean) ** 2 if row[pixel] == row[pixel] else 0.0
            result[0, plane, k], result[1, plane, k], result[2, plane, k] = total, count, squares
    return result


def median(values: np.ndarray, ignore_nodata: bool) -> float:
    """Digit by digit, from counts. So a plane may be on disk, and larger than memory."""
    bits = values.view(f"i{values.itemsize}")
    width = 8 * values.itemsize

    @cache
    def up_to(known: int, shift: int) -> np.ndarray:
        return _digits(values, bits, known, shift).cumsum()

    def ranked(rank: int) -> float:
        known = 0
        for shift in range(width - _DIGIT, -1, -_DIGIT):
            counts = up_to(known, shift)
            digit = int(np.searchsorted(counts, rank, "right"))
            rank -= int(counts[digit - 1]) if digit else 0
            known = (known << _DIGIT) + digit - (2 ** (_DIGIT - 1) if shift == width - _DIGIT else 0)
        own = known ^ (2 ** (width - 1) - 1) if known < 0 else known
        return float(np.array(own, bits.dtype).view(values.dtype))

    count = int(up_to(0, width - _DIGIT)[-1])
    if count < (1 if ignore_nodata else len(values)):
        return np.nan
    low, high = ranked((count - 1) // 2), ranked(count // 2)
    return low if low == high else low / 2 + high / 2


@njit(nogil=True, cache=True)
def _digits(values: np.ndarray, bits: np.ndarray, known: int, shift: int) -> np.ndarray:
    """How many values have each digit at `shift`, of those whose higher digits are `known`."""
    counts, most = np.zeros(2**_DIGIT, np.int64), np.iinfo(bits.dtype).max
    is_first = shift + _DIGIT == 8 * bits.itemsize
    lowest = -(2 ** (_DIGIT - 1)) if is_first else known << _DIGIT
    for pixel in range(len(bits)):
        key = bits[pixel] ^ most if bits[pixel] < 0 else bits[pixel]  # which sorts as the value does
        digit = np.uint64((key >> shift) - lowest)
        if digit < np.uint64(len(counts)):
            counts[digit] += values[pixel] == values[pixel]
    return counts
