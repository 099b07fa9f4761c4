"""Which pixels geometries cover, found row by row, at a cost that follows their outlines and not their areas.

A polygon takes the pixels whose centres lie in it or on its edge, a line those that it touches, and a
point the one that holds it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.grid import nearest
from lineo_processes.cubes.layout import NOWHERE

_AT_ONCE = 20_000  # parts, which bounds the memory for their edges


class Runs(NamedTuple):
    """Stretches of rows, each with the position of the geometry that covers it."""

    zone: np.ndarray
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    def select(self, picks: np.ndarray | slice) -> "Runs":
        return Runs(*(column[picks] for column in self))

    def windows(self, count: int) -> np.ndarray:
        """The top, bottom, left and right of each zone, as the ends of ranges. Zeros if it has no pixel."""
        lows, highs = np.full((2, count), np.iinfo(np.intp).max), np.zeros((2, count), np.intp)
        for axis, (low, high) in enumerate([(self.row, self.row + 1), (self.start, self.stop)]):
            np.minimum.at(lows[axis], self.zone, low)
            np.maximum.at(highs[axis], self.zone, high)
        lows = np.minimum(lows, highs)
        return np.stack([lows[0], highs[0], lows[1], highs[1]])


def expand(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of some ranges, and before that, which range it is from."""
    lengths = np.maximum(stops - starts, 0)
    which = np.repeat(np.arange(len(starts)), lengths)
    return which, np.arange(len(which)) + (starts - np.cumsum(lengths) + lengths)[which]


def pixel_edges(axis: Dimension) -> np.ndarray:
    """In the order of the pixels, and one more than those."""
    centres, half = axis.coordinates, _direction(axis) * axis.pixel_size() / 2
    return np.concatenate([centres[:1] - half, (centres[1:] + centres[:-1]) / 2, centres[-1:] + half])


def _direction(axis: Dimension) -> float:
    return np.sign(axis.step or axis.labels[-1] - axis.labels[0]) or 1


def coverage(parts: np.ndarray, zones: np.ndarray, y: Dimension, x: Dimension) -> Runs:
    """The pixels of single points, lines and polygons, by zone and row, and each once for a zone."""
    found = [Runs(*np.empty((4, 0), np.intp))]
    for start in range(0, len(parts) if len(y) and len(x) else 0, _AT_ONCE):
        some, owners = parts[start : start + _AT_ONCE], zones[start : start + _AT_ONCE]
        for kind, find in enumerate([_of_points, _of_lines, _of_polygons]):
            chosen = shapely.get_dimensions(some) == kind
            for runs in find(some[chosen], y, x) if chosen.any() else ():
                found.append(runs._replace(zone=owners[chosen][runs.zone]).select(runs.start < runs.stop))
    return _united(Runs(*map(np.concatenate, zip(*found, strict=True))), len(y), len(x))


def _united(runs: Runs, height: int, width: int) -> Runs:
    line = (runs.zone * height + runs.row) * (width + 1)  # as if all rows of all zones lay end to end
    order = np.argsort(line + runs.start, kind="stable")
    runs, line = runs.select(order), line[order]
    reach = np.maximum.accumulate(line + runs.stop)
    first = line + runs.start > np.append(-1, reach)[:-1]
    return runs.select(first)._replace(stop=(reach - line)[np.roll(first, -1)])


def _of_points(points: np.ndarray, y: Dimension, x: Dimension) -> Iterator[Runs]:
    def holding(axis: Dimension, values: np.ndarray) -> np.ndarray:
        low, high = axis.edges()
        values = values - 360 * np.floor((values - low) / 360) if axis.is_longitude else values
        inward = np.clip(values, axis.coordinates.min(), axis.coordinates.max())  # the rim counts too
        return np.where((low <= values) & (values <= high), nearest(axis, inward), NOWHERE)

    row, column = holding(y, shapely.get_y(points)), holding(x, shapely.get_x(points))
    yield Runs(np.arange(len(points)), row, column, column + 1).select((row != NOWHERE) & (column != NOWHERE))


def _of_lines(lines: np.ndarray, y: Dimension, x: Dimension) -> Iterator[Runs]:
    line, ends = _segments(lines, y, x)
    down, across = pixel_edges(y) * _direction(y), pixel_edges(x) * _direction(x)
    which, row = expand(np.searchsorted(down[1:], ends[1]), np.searchsorted(down[:-1], ends[3], "right"))
    x0, y0, x1, y1 = ends = ends[:, which]
    enters = np.where(down[row] <= y0, x0, _crossing(ends, down[row]))
    leaves = np.where(down[row + 1] >= y1, x1, _crossing(ends, down[row + 1]))
    for turn in _turns(x):
        start = np.searchsorted(across[1:], np.minimum(enters, leaves) + turn)
        stop = np.searchsorted(across[:-1], np.maximum(enters, leaves) + turn, "right")
        yield Runs(line[which], row, start, stop)


def _of_polygons(polygons: np.ndarray, y: Dimension, x: Dimension) -> Iterator[Runs]:
    """Along a row, a polygon lies between its first and second crossing, its third and fourth, and so on."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    ring, ends = _segments(rings, y, x)
    down, across = y.coordinates * _direction(y), x.coordinates * _direction(x)
    # A row through a corner is taken as just after it and as just before it, which together hold the edge.
    after, before = np.searchsorted(down, ends[1::2], "left"), np.searchsorted(down, ends[1::2], "right")
    for rows in [after] if np.array_equal(after, before) else [after, before]:
        which, row = expand(*rows)
        polygon, crossings = owners[ring[which]], _crossing(ends[:, which], down[row])
        enters, leaves = np.lexsort((crossings, polygon * len(y) + row)).reshape(-1, 2).T
        for turn in _turns(x):
            start = np.searchsorted(across, crossings[enters] + turn)
            stop = np.searchsorted(across, crossings[leaves] + turn, "right")
            yield Runs(polygon[enters], row[enters], start, stop)


def _segments(lines: np.ndarray, y: Dimension, x: Dimension) -> tuple[np.ndarray, np.ndarray]:
    """Each one's line, and its x0, y0, x1 and y1: with signs that make the axes ascend, and y0 <= y1."""
    points, line = shapely.get_coordinates(lines, return_index=True)
    points *= _direction(x), _direction(y)
    joined = line[1:] == line[:-1]
    ends = np.hstack([points[:-1], points[1:]])[joined].T
    return line[1:][joined], np.where(ends[1] <= ends[3], ends, ends[[2, 3, 0, 1]])


def _crossing(ends: np.ndarray, level: np.ndarray) -> np.ndarray:
    x0, y0, x1, y1 = ends
    with np.errstate(all="ignore"):
        return np.where(level == y1, x1, x0 + (level - y0) * (x1 - x0) / (y1 - y0))


def _turns(x: Dimension) -> tuple[int, ...]:
    return (-360, 0, 360) if x.is_longitude else (0,)
