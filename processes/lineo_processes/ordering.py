"""Quantiles and ranks of each column of a table, by loops that run across the columns as in `kernels`."""

from functools import cache

import numpy as np
from numba import njit, uint64

from lineo_processes.kernels import kernel

_LANE = 128  # pixels handled together, few enough that their series stay in the first-level cache
_LONGEST_NETWORK = 512  # past this length NumPy's sort beats a sorting network
_LONGEST_COUNT = 128  # and its argsort beats comparing all pairs


def quantiles(table: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each column, the type 7 quantiles of the values that are not NaN."""
    if len(table) > _LONGEST_NETWORK or table.shape[1] < min(len(table), _LANE // 2):
        rows = np.sort(np.ascontiguousarray(table.T))
        return _of_sorted(rows, len(table) - np.isnan(rows).sum(axis=1), probabilities)
    return _by_network(table, _sorting_network(len(table)), probabilities)


@kernel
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


@kernel
def _by_network(table: np.ndarray, network: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    result = np.empty((len(probabilities), table.shape[1]), table.dtype)
    lane, counts = np.zeros((len(table), _LANE), table.dtype), np.empty(_LANE, np.int32)
    for start in range(0, table.shape[1], _LANE):
        width = _fill_sorted(lane, counts, table, start, network)
        for which in range(len(probabilities)):
            for pixel in range(width):
                result[which, start + pixel] = _interpolate(lane, pixel, counts[pixel], probabilities[which])
    return result


def sort(table: np.ndarray) -> np.ndarray:
    """Each column from its least value up, and then NaN."""
    if len(table) > _LONGEST_NETWORK:
        return np.sort(table + 0, axis=0)
    return _sorted(table, _sorting_network(len(table)))


@kernel
def _sorted(table: np.ndarray, network: np.ndarray) -> np.ndarray:
    result, gap = np.empty_like(table), table.dtype.type(np.nan)
    lane, counts = np.zeros((len(table), _LANE), table.dtype), np.empty(_LANE, np.int32)
    for start in range(0, table.shape[1], _LANE):
        width = _fill_sorted(lane, counts, table, start, network)
        for row in range(len(table)):
            for pixel in range(uint64(width)):
                value = lane[row, pixel]
                result[row, uint64(start) + pixel] = value if row < counts[pixel] else gap
    return result


@kernel
def _fill_sorted(
    lane: np.ndarray, counts: np.ndarray, table: np.ndarray, start: int, network: np.ndarray
) -> int:
    """Sort the columns from `start` on into the lane, and count their values. Gives how many there were."""
    width = min(_LANE, table.shape[1] - start)
    zero, last = table.dtype.type(0), table.dtype.type(np.inf)
    counts[:] = 0
    for row in range(len(table)):
        for pixel in range(uint64(width)):
            value = table[row, uint64(start) + pixel]
            lane[row, pixel] = value + zero if value == value else last  # one kind of zero, and gaps last
            counts[pixel] += value == value
    _sort(lane.reshape(-1), network)
    return width


# With no NaN and no -0 to mind, a choice of the smaller is one instruction.
@njit(nogil=True, cache=True, fastmath={"nnan", "nsz"})
def _sort(lane: np.ndarray, network: np.ndarray) -> None:
    for pair in range(len(network)):
        lows, highs = uint64(network[pair, 0] * _LANE), uint64(network[pair, 1] * _LANE)
        for pixel in range(uint64(_LANE)):
            a, b = lane[lows + pixel], lane[highs + pixel]
            lane[lows + pixel] = a if a < b else b
            lane[highs + pixel] = a if a > b else b


@njit(inline="always")
def _interpolate(lane: np.ndarray, pixel: int, count: int, probability: float) -> float:
    if count == 0:
        return np.nan
    rank = (count - 1) * probability
    below = int(rank)
    share = rank - below
    low, high = lane[uint64(below), uint64(pixel)], lane[uint64(min(below + 1, count - 1)), uint64(pixel)]
    return low + 0.0 if share == 0 or low == high else low * (1 - share) + high * share


def order(table: np.ndarray) -> np.ndarray:
    """For each column, the rows from its least value up, and then NaN. Equal values keep their order."""
    if len(table) > _LONGEST_COUNT:
        return np.argsort(table, axis=0, kind="stable").astype(table.dtype)
    return _by_counting(table)


@kernel
def _by_counting(table: np.ndarray) -> np.ndarray:
    """A value's place is the number of those that go before it."""
    result, places = np.empty_like(table), np.empty((len(table), _LANE), np.int32)
    for start in range(0, table.shape[1], _LANE):
        width, first = uint64(min(_LANE, table.shape[1] - start)), uint64(start)
        for row in range(len(table)):
            places[row] = row
            for earlier in range(row):
                for pixel in range(width):
                    a, b = table[earlier, first + pixel], table[row, first + pixel]
                    swapped = (b == b) & (not a <= b)
                    places[row, pixel] -= swapped
                    places[earlier, pixel] += swapped
        for row in range(len(table)):
            for pixel in range(width):
                result[uint64(places[row, pixel]), first + pixel] = row
    return result
