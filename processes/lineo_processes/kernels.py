"""The loops that NumPy cannot do in one pass.

They are compiled once, cached on disk, and release the GIL. Each runs along a row of pixels in its
innermost loop, so that the compiler can use SIMD, and adds in one fixed order, so that a result does
not depend on how the cube was chunked.
"""

from functools import cache

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True, error_model="numpy")

_LANE = 256  # pixels handled together, few enough that their series stay in the first-level cache
_LONGEST_NETWORK = 512  # past this length NumPy's sort beats a sorting network


@_kernel
def totals(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the sum and the number of the values that are not NaN."""
    sums, counts = np.zeros(table.shape[1]), np.zeros(table.shape[1])
    for row in table:
        for pixel in range(len(row)):
            known = row[pixel] == row[pixel]
            sums[pixel] += row[pixel] if known else 0.0
            counts[pixel] += 1.0 if known else 0.0
    return sums, counts


@_kernel
def squared_deviations(table: np.ndarray, means: np.ndarray) -> np.ndarray:
    sums = np.zeros(table.shape[1])
    for row in table:
        for pixel in range(len(row)):
            sums[pixel] += (row[pixel] - means[pixel]) ** 2 if row[pixel] == row[pixel] else 0.0
    return sums


def quantiles(table: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each column, the type 7 quantiles of the values that are not NaN."""
    if len(table) > min(_LONGEST_NETWORK, 4 * table.shape[1]):  # a network needs many columns to pay
        rows = np.sort(np.ascontiguousarray(table.T))
        return _of_sorted(rows, len(table) - np.isnan(rows).sum(axis=1), probabilities)
    return _quantiles(table, _sorting_network(len(table)), probabilities)


@_kernel
def _of_sorted(rows: np.ndarray, counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    result = np.empty((len(probabilities), len(rows)), rows.dtype)
    for which in range(len(probabilities)):
        for pixel in range(len(rows)):
            result[which, pixel] = _interpolate(rows.T, pixel, counts[pixel], probabilities[which])
    return result


@cache
def _sorting_network(length: int) -> np.ndarray:
    """The pairs to put in order, by Batcher's merge exchange (Knuth, TAOCP 5.2.2, algorithm M)."""
    pairs = []
    top = 1 << max((length - 1).bit_length() - 1, 0)
    p = top if length > 1 else 0
    while p:
        q, r, d = top, 0, p
        while d:
            pairs += [(i, i + d) for i in range(length - d) if i & p == r]
            q, r, d = q // 2, p, q - p
        p //= 2
    return np.array(pairs, np.int64).reshape(-1, 2)


@_kernel
def _quantiles(table: np.ndarray, network: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    length, pixels = table.shape
    result = np.empty((len(probabilities), pixels), table.dtype)
    lane = np.empty((length, min(_LANE, pixels)), table.dtype)
    counts = np.empty(_LANE, np.int32)
    last = table.dtype.type(np.inf)  # stands in for NaN, so that gaps sort to the end
    for start in range(0, pixels, _LANE):
        width = min(_LANE, pixels - start)
        counts[:] = 0
        for step in range(length):
            source, target = table[step, start : start + width], lane[step]
            for pixel in range(width):
                known = source[pixel] == source[pixel]
                target[pixel] = source[pixel] if known else last
                counts[pixel] += known
        for pair in range(len(network)):
            lows, highs = lane[network[pair, 0]], lane[network[pair, 1]]
            for pixel in range(width):
                a, b = lows[pixel], highs[pixel]
                lows[pixel] = a if a < b else b
                highs[pixel] = b if a < b else a
        for which in range(len(probabilities)):
            for pixel in range(width):
                result[which, start + pixel] = _interpolate(lane, pixel, counts[pixel], probabilities[which])
    return result


@njit(inline="always")
def _interpolate(lane: np.ndarray, pixel: int, count: int, probability: float) -> float:
    if count == 0:
        return np.nan
    rank = (count - 1) * probability
    below = int(rank)
    share = rank - below
    low, high = lane[below, pixel], lane[min(below + 1, count - 1), pixel]
    return low if share == 0 or low == high else low * (1 - share) + high * share


@_kernel
def correlate(planes: np.ndarray, weights: np.ndarray, factor: float) -> np.ndarray:
    """The weighted sum under each place where `weights` fits wholly inside a plane."""
    height, width = planes.shape[1] - weights.shape[0] + 1, planes.shape[2] - weights.shape[1] + 1
    result = np.empty((len(planes), height, width), planes.dtype)
    sums = np.empty(width)
    for plane in range(len(planes)):
        for row in range(height):
            sums[:] = 0
            for down in range(weights.shape[0]):
                for across in range(weights.shape[1]):
                    weight, source = weights[down, across], planes[plane, row + down, across:]
                    for pixel in range(width):
                        sums[pixel] += weight * source[pixel]
            for pixel in range(width):
                result[plane, row, pixel] = sums[pixel] * factor
    return result


@_kernel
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
    table: np.ndarray = np.zeros((2, 2), dtype)
    squared_deviations(table, totals(table)[0])
    quantiles(table, np.zeros(1))
    interpolate(table, np.arange(2.0))
    quantiles(np.zeros((9, 2), dtype), np.zeros(1))
    correlate(table[None], np.ones((1, 1)), 1.0)
