"""Shrinking and growing a mask. Each function takes a plane with margins as wide as its kernel's reach."""

import math
from functools import lru_cache

import numpy as np
from numba import njit

from lineo_processes import convolution
from lineo_processes.cubes.windows import as_planes

_kernel = njit(nogil=True, cache=True, fastmath={"contract"})

_CELL = 8  # pixels along the side of a cell
_RUN = 8  # cells that are worked out together, enough for SIMD to pay
_ONE = 2**30


def eroded(plane: np.ndarray, radius: int) -> np.ndarray:
    """By a disc, whose rows grow wider from its top and bottom to its middle."""
    height, width = np.subtract(plane.shape, 2 * radius)
    result, lines, half = np.ones((height, width), bool), plane[:, radius : radius + width].copy(), 0
    for away in range(radius, -1, -1):
        while (half + 1) ** 2 + away**2 <= radius**2:
            half += 1
            lines &= plane[:, radius - half :][:, :width]
            lines &= plane[:, radius + half :][:, :width]
        result &= lines[radius - away :][:height]
        result &= lines[radius + away :][:height]
    return result


def blurred_above(plane: np.ndarray, size: int, threshold: float) -> np.ndarray:
    """Where a Gaussian mean passes the threshold.

    Counts in cells give bounds on the mean, which settle all pixels but those near the rim of the result.
    """
    flags, weights = plane.view(np.uint8), _bell(size)
    height, width = np.subtract(plane.shape, size - 1)
    cells = math.ceil(height / _CELL), math.ceil(width / (_CELL * _RUN)) * _RUN
    low, high = _bounds(flags, size, *cells)
    result = (low > threshold).repeat(_CELL, 1)[:, :width].repeat(_CELL, 0)[:height]
    doubtful = ((low <= threshold) & (high > threshold)).reshape(cells[0], -1, _RUN).any(axis=2)
    if doubtful.any():
        _down_columns(_along_rows(flags, weights), weights, threshold, doubtful, result)
    return result


@lru_cache(maxsize=64)
def _bell(size: int) -> np.ndarray:
    bell = np.exp(-0.5 * ((np.arange(size) - size // 2) / (size / 6)) ** 2)
    return (bell / bell.sum()).astype(np.float32)


@lru_cache(maxsize=64)
def _between_cells(size: int) -> list[convolution.Terms]:
    """The least and the most weight between the pixels of two cells, with room for float32's rounding."""
    apart = np.arange(math.ceil((size - 1) / _CELL) + 1)[:, None] * _CELL + np.arange(2 * _CELL - 1)
    weights = np.pad(_bell(size).astype(np.float64), (_CELL - 1, 2 * _CELL))[apart]
    lines = 0.999 * weights.min(axis=1), 1.001 * weights.max(axis=1)
    return [convolution.terms(np.outer(line, line)) for line in lines]


def _bounds(flags: np.ndarray, size: int, down: int, across: int) -> np.ndarray:
    margin = math.ceil((size - 1) / _CELL)
    counts = np.zeros((down + margin, across + margin), np.float32)
    _count(flags, counts)
    planes, bounds = as_planes(counts, counts.dtype), np.empty((2, 1, down, across), np.float32)
    rows, columns = np.arange(down + margin), np.arange(across + margin)
    for terms, bound in zip(_between_cells(size), bounds, strict=True):
        convolution.correlate(planes, rows, columns, terms, bound, 1.0, 0.0, 0.0)
    return bounds[:, 0]


@_kernel
def _count(flags: np.ndarray, counts: np.ndarray) -> None:
    for top in range(0, len(flags), _CELL):
        line = np.zeros(counts.shape[1] * _CELL, np.uint8)
        for row in flags[top : top + _CELL]:
            for pixel in range(len(row)):
                line[pixel] += row[pixel]
        for pixel in range(len(line)):
            counts[top // _CELL, pixel // _CELL] += line[pixel]


@_kernel
def _along_rows(flags: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each place where a row changes adds a ramp. Whole numbers keep that exact, wherever the row starts."""
    ramp = np.cumsum(np.rint(weights * _ONE)).astype(np.int32)
    margin, whole = len(weights) - 1, ramp[-1]
    # Rows whose length is a power of two would compete for the same places in the cache.
    lines = np.empty((len(flags), (flags.shape[1] - margin) | 16), np.float32)
    sums = np.zeros(flags.shape[1] + margin, np.int32)
    for k in range(len(flags)):
        row, middle = flags[k], sums[margin:]
        for pixel in range(len(row)):
            middle[pixel] = whole if row[pixel] else 0
        for edge in range(1, len(row)):
            if row[edge] != row[np.uintp(edge - 1)]:
                sign = 1 if row[edge] else -1
                for step in range(margin):
                    sums[np.uintp(edge + step)] += sign * ramp[step]
        for pixel in range(len(row) - margin):
            lines[k, pixel] = np.float32(middle[pixel]) * np.float32(1 / _ONE)
    return lines


@_kernel
def _down_columns(
    lines: np.ndarray, weights: np.ndarray, threshold: float, doubtful: np.ndarray, result: np.ndarray
) -> None:
    """Each weight serves two rows, and each pass over a run takes two weights."""
    reach, sums, flat = len(weights) // 2, np.empty(_CELL * _RUN, np.float32), lines.reshape(-1)
    rows = (np.arange(len(weights)) * lines.shape[1]).astype(np.uintp)
    for down, across in np.argwhere(doubtful):
        start = across * len(sums)
        count = np.uintp(min(len(sums), result.shape[1] - start))
        for row in range(down * _CELL, min((down + 1) * _CELL, len(result))):
            first = np.uintp(row * lines.shape[1] + start)
            middle, weight = first + rows[reach], weights[reach]
            for p in range(count):
                sums[p] = weight * flat[middle + p]
            for near in range(1, reach + 1, 2):
                far = min(near + 1, reach)
                u, v = weights[reach - near], weights[reach - far] if far > near else np.float32(0)
                a, b = first + rows[reach - near], first + rows[reach + near]
                c, d = first + rows[reach - far], first + rows[reach + far]
                for p in range(count):
                    sums[p] = sums[p] + u * (flat[a + p] + flat[b + p]) + v * (flat[c + p] + flat[d + p])
            for p in range(count):
                result[row, np.uintp(start) + p] = sums[p] > threshold
