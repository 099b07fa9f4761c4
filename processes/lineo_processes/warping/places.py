"""Where the points of one grid lie in another.

A place is a row or a column with a fraction: pixel 0 reaches from 0 to 1. A point's place depends on that
point alone, never on the region that is being computed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineo_processes.cubes.dimension import Dimension, same_crs
from lineo_processes.extents import transformer
from lineo_processes.warping import kernels

_MESH = 17  # points along each side of a region, to find what lies under it


def coordinates_at(axis: Dimension, places: np.ndarray) -> np.ndarray:
    if axis.step is not None:
        return axis.labels[0] + (places - 0.5) * axis.step
    return _continued(places, np.arange(len(axis)) + 0.5, axis.coordinates, _signed_size(axis))


def places_of(axis: Dimension, coordinates: np.ndarray) -> np.ndarray:
    if axis.step is not None:
        return (coordinates - axis.labels[0]) / axis.step + 0.5
    size = _signed_size(axis)
    return _continued(coordinates / size, axis.coordinates / size, np.arange(len(axis)) + 0.5, 1)


def _signed_size(axis: Dimension) -> float:
    return axis.pixel_size() * (-1 if axis.labels[-1] < axis.labels[0] else 1)


def _continued(at: np.ndarray, known: np.ndarray, values: np.ndarray, slope: float) -> np.ndarray:
    return np.interp(at, known, values) + (at - np.clip(at, known[0], known[-1])) * slope


@dataclass(frozen=True, eq=False)
class Mapping:
    """From the places of the grid `y`, `x` to those of the source."""

    source_y: Dimension
    source_x: Dimension
    y: Dimension
    x: Dimension

    @cached_property
    def reprojects(self) -> bool:
        return not same_crs(self.source_x.crs, self.x.crs)

    @cached_property
    def turn(self) -> float:
        """The columns in 360 degrees, if the source counts longitudes."""
        return 360 / self.source_x.pixel_size() if self.source_x.is_longitude else 0.0

    def exact(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The source's row and column for each pair, stacked. NaN where the projection has none."""
        ys, xs = coordinates_at(self.y, rows), coordinates_at(self.x, columns)
        if self.reprojects:
            xs, ys = np.broadcast_arrays(xs, ys)
            xs, ys = transformer(self.x.crs, self.source_x.crs).transform(xs, ys)
            xs, ys = (np.where(np.isfinite(each), each, np.nan) for each in (xs, ys))
        if self.turn:  # as the source counts them, be that from -180 or from 0
            xs = xs - 360 * np.floor((xs - sum(self.source_x.edges()) / 2 + 180 + 1e-9) / 360)
        found = [places_of(self.source_y, ys), places_of(self.source_x, xs)]
        if not self.reprojects:
            found = [*map(_snapped, found, (self.source_y, self.source_x), (self.y, self.x))]
        return np.stack(np.broadcast_arrays(*found))

    def grid(self, rows: np.ndarray, columns: range, shift: float) -> np.ndarray:
        """Like `exact` for every row and every column plus `shift`, but far quicker.

        Projecting a point takes longer than resampling it. So only every 32nd column is projected, and a
        cubic gives the others, wherever that is right to a millionth of a pixel.
        """
        along, gap = np.arange(columns.start, columns.stop) + shift, kernels.KNOT_GAP
        if not self.reprojects or self.x.step is None:
            return self.exact(rows[:, None], along)
        knots = np.arange(columns[0] // gap - 2, columns[-1] // gap + 4) * gap + shift
        found = kernels.between_knots(self.exact(rows[:, None], knots), columns[0] % gap, len(columns))
        if (doubtful := np.isnan(found)).any():
            row, column = np.nonzero(doubtful.any(axis=0))
            found[:, row, column] = self.exact(rows[row], along[column])
        return found

    def under(self, rows: range, columns: range) -> list[tuple[float, float]]:
        """The least and the greatest row and column under a region, from a mesh of points."""
        mesh = self.exact(*_mesh(rows, columns))
        if np.isnan(mesh).any():
            return [(0, len(self.source_y)), (-self.turn, len(self.source_x) + self.turn)]
        # How the mesh bends bounds what happens between its points. A pole or a seam bends it greatly.
        bends = [max(np.abs(np.diff(each, 2, axis)).max() for axis in (0, 1)) for each in mesh]
        return [(each.min() - bend, each.max() + bend) for each, bend in zip(mesh, bends, strict=True)]

    @cached_property
    def stretch(self) -> tuple[float, float]:
        """How many of the source's rows and columns a typical pixel spans."""
        rows, columns = _mesh(range(len(self.y)), range(len(self.x)))
        here = self.exact(rows, columns)
        spans = np.hypot(self.exact(rows + 0.01, columns) - here, self.exact(rows, columns + 0.01) - here)
        known = spans[:, np.isfinite(spans).all(axis=0)]
        down, across = np.median(known, axis=1) * 100 if known.size else (1, 1)
        return round(float(down), 5), round(float(across), 5)


def _mesh(rows: range, columns: range) -> tuple[np.ndarray, np.ndarray]:
    return np.linspace(rows.start, rows.stop, _MESH)[:, None], np.linspace(columns.start, columns.stop, _MESH)


def _snapped(places: np.ndarray, source: Dimension, target: Dimension) -> np.ndarray:
    """Edges and centres that differ only by the files' rounding are the same."""
    halves = np.round(places * 2) / 2
    slack = max(1e-6, max(source.rounding, target.rounding) / source.pixel_size())
    return np.where(np.abs(places - halves) <= slack, halves, places)
