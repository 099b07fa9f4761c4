"""Loops that give values at points: by the nearest pixel, or by a weighted mean of those around it.

Like those of `areas`, they take a stack of planes and `places`, which has the rows and then the columns.
"""

import math

import numpy as np
from numba import njit

kernel = njit(nogil=True, cache=True, error_model="numpy")
inline = njit(inline="always", error_model="numpy")

KNOT_GAP = 32
EDGE = 1e-6  # a point this near to a pixel's edge is on it
BILINEAR, CUBIC, SPLINE, LANCZOS = range(4)
RADII = (1, 2, 2, 3)


@kernel
def between_knots(knots: np.ndarray, skip: int, count: int) -> np.ndarray:
    """A cubic through each row of knots, from `skip` past the third. NaN where it may be off by EDGE."""
    result = np.empty((2, knots.shape[1], count))
    for which in range(2):
        for row in range(knots.shape[1]):
            line = result[which, row]
            for span in range(knots.shape[2] - 5):
                a, b, c, d, e, f = knots[which, row, span : span + 6]
                # The error of a cubic is about a fortieth of the fourth difference.
                rough = abs(a - 4 * b + 6 * c - 4 * d + e) + abs(b - 4 * c + 6 * d - 4 * e + f)
                base = c if rough < 40 * EDGE else np.nan
                second, third = (b - 2 * c + d) / 2, (e - b + 3 * (c - d)) / 6
                first, start = d - c - second - third, span * KNOT_GAP - skip
                for column in range(max(start, 0), min(start + KNOT_GAP, count)):
                    t = (column - start) / KNOT_GAP
                    line[column] = base + t * (first + t * (second + t * third))
    return result


@inline
def _inside(planes: np.ndarray, row: float, column: float) -> bool:
    return 0 <= row + EDGE < planes.shape[1] and 0 <= column + EDGE < planes.shape[2]


@kernel
def nearest(planes: np.ndarray, places: np.ndarray) -> np.ndarray:
    result = np.full((len(planes), *places.shape[1:]), np.nan, planes.dtype)
    for i in range(places.shape[1]):
        for plane in range(len(planes)):
            for j in range(places.shape[2]):
                row, column = places[0, i, j], places[1, i, j]
                if _inside(planes, row, column):
                    result[plane, i, j] = planes[plane, int(row + EDGE), int(column + EDGE)]
    return result


@inline
def _weight(method: int, distance: float) -> float:
    d = abs(distance)
    if d >= RADII[method]:
        return 0.0
    if method == BILINEAR:
        return 1 - d
    if method == CUBIC:  # Catmull-Rom
        return (1.5 * d - 2.5) * d * d + 1 if d < 1 else ((2.5 - 0.5 * d) * d - 4) * d + 2
    if method == SPLINE:
        return (0.5 * d - 1) * d * d + 2 / 3 if d < 1 else (2 - d) ** 3 / 6
    angle = math.pi * d / 3
    sine = math.sin(angle)
    return sine * sine * (3 - 4 * sine * sine) / (3 * angle * angle) if d > 1e-9 else 1.0


@inline
def _taps(method: int, place: float, stretch: float, length: int, weights: np.ndarray) -> tuple[int, int]:
    """Fills in the weights of the pixels around a place. Gives the first pixel, and how many there are."""
    reach = RADII[method] * stretch
    first, stop = max(math.floor(place - reach + 0.5), 0), min(math.floor(place + reach + 0.5), length)
    for pixel in range(first, stop):
        weights[pixel - first] = _weight(method, (pixel + 0.5 - place) / stretch)
    return first, stop - first


@kernel
def interpolate(
    planes: np.ndarray, places: np.ndarray, method: int, down: float, across: float
) -> np.ndarray:
    """The kernel is stretched `down` and `across`. Valid pixels share the weight of the others."""
    count, height, width = planes.shape
    result = np.full((count, *places.shape[1:]), np.nan, planes.dtype)
    ys = np.empty(min(int(6 * down) + 2, height))
    xs = np.empty((places.shape[2], min(int(6 * across) + 2, width)))
    # Without reprojection a column's weights serve every row, and a row's every column.
    last_row, top, rows = np.nan, 0, 0
    last_columns, spans = np.full(len(xs), np.nan), np.zeros((len(xs), 2), np.int64)
    falls_back = method == CUBIC and down == across == 1  # to bilinear beside a gap, as in GDAL
    for i in range(places.shape[1]):
        for j in range(places.shape[2]):
            row, column = places[0, i, j], places[1, i, j]
            if not _inside(planes, row, column):
                continue
            if row != last_row:
                last_row, (top, rows) = row, _taps(method, row, down, height, ys)
            if column != last_columns[j]:
                last_columns[j] = column
                spans[j, 0], spans[j, 1] = _taps(method, column, across, width, xs[j])
            left, columns = spans[j, 0], spans[j, 1]
            for plane in range(count):
                if not math.isfinite(planes[plane, int(row + EDGE), int(column + EDGE)]):
                    continue
                total, weight, valid = 0.0, 0.0, 0
                for r in range(rows):
                    line, share = 0.0, 0.0
                    for c in range(columns):
                        value = planes[plane, np.uintp(top + r), np.uintp(left + c)]
                        if math.isfinite(value):
                            line, share, valid = line + xs[j, c] * value, share + xs[j, c], valid + 1
                    total, weight = total + ys[r] * line, weight + ys[r] * share
                if falls_back and valid < 16:
                    result[plane, i, j] = _bilinear(planes[plane], row, column)
                elif weight > 1e-6:
                    result[plane, i, j] = total / weight
    return result


@kernel
def _bilinear(plane: np.ndarray, row: float, column: float) -> float:
    total, weight = 0.0, 0.0
    for r in range(max(math.floor(row - 0.5), 0), min(math.floor(row + 1.5), plane.shape[0])):
        for c in range(max(math.floor(column - 0.5), 0), min(math.floor(column + 1.5), plane.shape[1])):
            if math.isfinite(plane[r, c]):
                share = _weight(BILINEAR, r + 0.5 - row) * _weight(BILINEAR, c + 0.5 - column)
                total, weight = total + share * plane[r, c], weight + share
    return total / weight
