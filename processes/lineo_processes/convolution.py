"""Weighted sums of each pixel's surroundings.

Rows of a kernel that are multiples of one another form a term. The lines of pixels under them are added
first, and the row is then applied once. So a box or a Gaussian is one term, a symmetric kernel has half as
many as it has rows, and zeros cost nothing. Sums are in float64 and in one order, wherever a pixel lies.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

_kernel = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})
_inline = njit(inline="always")

_GROUP = 5  # weights that one pass over a line applies


class Terms(NamedTuple):
    """Each term's weights down the kernel and then those across it, in groups."""

    weights: np.ndarray
    places: np.ndarray  # the row or column of each weight, or -1 where a group is not full
    starts: np.ndarray  # the first group of each run of weights, and the end of the last


def terms(kernel: np.ndarray) -> Terms:
    runs = []
    peaks = np.abs(kernel).max(axis=1)
    left = peaks != 0
    while left.any():
        first = np.flatnonzero(left)[peaks[left].argmin()]  # so that whole numbers tend to stay whole
        row = kernel[first]
        with np.errstate(all="ignore"):
            scales = kernel[:, (peak := np.abs(row).argmax())] / row[peak]
            alike = left & (np.abs(scales[:, None] * row - kernel) <= 1e-14 * np.abs(kernel)).all(axis=1)
        alike[first], scales[first] = True, 1
        runs += [np.where(alike, scales, 0), row]
        left &= ~alike
    runs = runs or [np.zeros(1)] * 2
    places = [np.flatnonzero(run).tolist() or [-1] for run in runs]
    places = [each + [-1] * (-len(each) % _GROUP) for each in places]
    weights = [np.append(run, 0)[each] for run, each in zip(runs, places, strict=True)]
    starts = np.cumsum([0, *map(len, places)]) // _GROUP
    return Terms(
        np.concatenate(weights).reshape(-1, _GROUP), np.concatenate(places).reshape(-1, _GROUP), starts
    )


@_kernel
def correlate(
    planes: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    kernel: Terms,
    result: np.ndarray,
    factor: float,
    border: float,
    invalid: float,
) -> None:
    """`rows` and `columns` say which pixels lie under the result and its margins. At -1 is `border`."""
    tall, wide, width = len(rows) - result.shape[1] + 1, len(columns), result.shape[2]
    # The last `tall` lines that were read, then the sum of some of them, then zeros.
    lines, sums = np.zeros((tall + 2) * wide), np.empty(width)
    merged, zeros = tall * wide, (tall + 1) * wide
    line, downs, acrosses = (
        lines[merged:zeros],
        np.full(tall + 1, zeros),
        np.arange(wide - width + 2) + merged,
    )
    acrosses[-1] = zeros
    start, stop = _longest_run(columns)
    for plane in range(len(planes)):
        for row in range(len(rows)):
            for down in range(tall - 1):
                downs[down] = downs[down + 1]
            downs[tall - 1] = at = row % tall * wide
            if rows[row] < 0:
                lines[at : at + wide] = border
            else:
                _read(planes[plane, rows[row]], columns, start, stop, lines[at:], border, invalid)
            if row < tall - 1:
                continue
            for run in range(0, len(kernel.starts) - 1, 2):
                _add_up(lines, downs, kernel, run, line, True)
                _add_up(lines, acrosses, kernel, run + 1, sums, run == 0)
            target = result[plane, row - tall + 1]
            for pixel in range(width):
                target[pixel] = sums[pixel] * factor


@_inline
def _longest_run(columns: np.ndarray) -> tuple[int, int]:
    """Of columns that follow one another, and so can be read with SIMD."""
    best, start = (0, 0), 0
    for at in range(len(columns)):
        if at and (columns[at - 1] < 0 or columns[at] != columns[at - 1] + 1):
            start = at
        if columns[at] >= 0 and at + 1 - start > best[1] - best[0]:
            best = start, at + 1
    return best


@_inline
def _read(
    row: np.ndarray,
    columns: np.ndarray,
    start: int,
    stop: int,
    line: np.ndarray,
    border: float,
    invalid: float,
) -> None:
    source, target, stand_in = row[columns[start] :], line[start:], row.dtype.type(invalid)
    for pixel in range(stop - start):
        target[pixel] = source[pixel] if abs(source[pixel]) < np.float32(np.inf) else stand_in
    for margin in range(len(columns) - (stop - start)):
        pixel = margin if margin < start else margin + stop - start
        value = row[columns[pixel]]
        line[pixel] = border if columns[pixel] < 0 else value if math.isfinite(value) else stand_in


@_inline
def _add_up(
    lines: np.ndarray, offsets: np.ndarray, kernel: Terms, run: int, sums: np.ndarray, anew: bool
) -> None:
    weights, places = kernel.weights, kernel.places
    for k in range(kernel.starts[run], kernel.starts[run + 1]):
        u, v, w, x, y = weights[k, 0], weights[k, 1], weights[k, 2], weights[k, 3], weights[k, 4]
        a, b = np.uintp(offsets[places[k, 0]]), np.uintp(offsets[places[k, 1]])
        c, d = np.uintp(offsets[places[k, 2]]), np.uintp(offsets[places[k, 3]])
        e = np.uintp(offsets[places[k, 4]])
        for p in range(np.uintp(len(sums))):
            total = (0.0 if anew else sums[p]) + u * lines[a + p] + v * lines[b + p]
            sums[p] = total + w * lines[c + p] + x * lines[d + p] + y * lines[e + p]
        anew = False
