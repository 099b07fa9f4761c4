"""Loops that choose one of the valid pixels in each of some `boxes`, as `areas.boxes` gives them."""

import math

import numpy as np

from lineo_processes.warping.kernels import inline, kernel

MIN, MAX, MODE, Q1, MEDIAN, Q3 = range(6)

_LANE = 128  # boxes handled together
_FEW = 64  # up to so many values, comparing each with all others is quickest, since that can use SIMD


@kernel
def choices(planes: np.ndarray, boxes: np.ndarray, method: int) -> np.ndarray:
    result = np.empty((len(planes), *boxes.shape[1:]), planes.dtype)
    values = np.empty(max(planes[0].size, _LANE * _FEW), planes.dtype)  # untouched pages take no memory
    scratch = np.empty((2, _LANE), np.int32)
    for i in range(boxes.shape[1]):
        for start in range(0, boxes.shape[2], _LANE):
            stop, most = min(start + _LANE, boxes.shape[2]), 1
            for j in range(start, stop):
                most = max(most, (boxes[1, i, j] - boxes[0, i, j]) * (boxes[3, i, j] - boxes[2, i, j]))
            for k in range(len(planes)):
                plane, line = planes[k], result[k, i, start:stop]
                if most <= _FEW:
                    values[: most * _LANE] = np.nan
                    for j in range(start, stop):
                        _collect(plane, boxes, i, j, values, j - start, _LANE)
                    _choose_in_columns(values[: most * _LANE].reshape(most, _LANE), method, scratch, line)
                    continue
                for j in range(start, stop):
                    found = _collect(plane, boxes, i, j, values, 0, 1)
                    line[j - start] = _choose(values, found, method) if found else np.nan
    return result


@inline
def _collect(
    plane: np.ndarray, boxes: np.ndarray, i: int, j: int, values: np.ndarray, at: int, step: int
) -> int:
    """Puts a box's valid values `step` apart, and gives the place after them."""
    for r in range(boxes[0, i, j], boxes[1, i, j]):
        for c in range(boxes[2, i, j], boxes[3, i, j]):
            value = plane[np.uintp(r), np.uintp(c)]
            values[np.uintp(at)] = value if math.isfinite(value) else np.nan
            at += step if math.isfinite(value) else 0
    return at


@kernel
def _choose_in_columns(table: np.ndarray, method: int, scratch: np.ndarray, best: np.ndarray) -> None:
    """Like `_choose` for each column. The values come first, and then NaN."""
    tally, goal = scratch[0], scratch[1]
    for j in range(len(best)):
        best[j], goal[j] = table[0, j], 0
    if method <= MAX:
        for k in range(1, len(table)):
            for j in range(len(best)):
                better = table[k, j] < best[j] if method == MIN else table[k, j] > best[j]
                best[j] = table[k, j] if better else best[j]
    elif method == MODE:
        for k in range(1, len(table)):
            tally[:] = 0
            for other in range(k):
                for j in range(_LANE):
                    tally[j] += table[other, j] == table[k, j]
            for j in range(len(best)):
                best[j], goal[j] = table[k, j] if tally[j] > goal[j] else best[j], max(goal[j], tally[j])
    else:  # the greatest value that has fewer below it than the rank
        for k in range(len(table)):
            for j in range(_LANE):
                goal[j] += table[k, j] == table[k, j]
        for j in range(len(best)):
            best[j], goal[j] = -np.inf if goal[j] else np.nan, (goal[j] * (method - MODE) + 3) // 4
        for k in range(len(table)):
            tally[:] = 0
            for other in range(len(table)):
                for j in range(_LANE):
                    tally[j] += table[other, j] < table[k, j]
            for j in range(len(best)):
                best[j] = table[k, j] if (tally[j] < goal[j]) & (table[k, j] > best[j]) else best[j]


@inline
def _choose(values: np.ndarray, count: int, method: int) -> float:
    if method == MODE:
        return _mode(values, count)
    if method > MODE:
        return _ranked(values, count, math.ceil(count * (method - MODE) / 4) - 1)
    best = values[0]
    for k in range(1, count):
        best = min(best, values[k]) if method == MIN else max(best, values[k])
    return best


@kernel
def _ranked(values: np.ndarray, count: int, rank: int) -> float:
    """Quickselect, with no branch on the values, since a processor cannot foresee those."""
    low, high = 0, count
    while True:
        pivot, below = values[(low + high) // 2], low
        for k in range(low, high):
            value = values[k]
            values[k], values[below] = values[below], value
            below += value < pivot
        if rank < below:
            high = below
            continue
        low = below
        for k in range(below, high):
            value = values[k]
            values[k], values[low] = values[low], value
            low += value == pivot
        if rank < low:
            return pivot


@kernel
def _mode(values: np.ndarray, count: int) -> float:
    """Of equally common values, the one whose count is complete first."""
    if count > 100:
        return _mode_of_many(values[:count])
    best, most = values[0], 0
    for k in range(1, count):
        earlier = 0
        for other in range(k):
            earlier += values[other] == values[k]
        if earlier > most:
            best, most = values[k], earlier
    return best


@kernel
def _mode_of_many(values: np.ndarray) -> float:
    counts = {values[0]: 0}
    best, most = values[0], 0
    for value in values:
        counts[value] = seen = counts.get(value, 0) + 1
        if seen > most:
            best, most = value, seen
    return best
