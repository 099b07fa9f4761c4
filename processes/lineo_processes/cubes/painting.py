"""Geometries as a raster."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely
from numba import njit

from lineo_processes.cubes.coverage import Runs, coverage
from lineo_processes.cubes.cube import BOOLEAN, Cube, Recipe
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.layout import NOWHERE
from lineo_processes.cubes.region import Positions, crop, hull


class Painter:
    """Says which zone each pixel is in: the last of them if they overlap, and otherwise NOWHERE."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs.select(np.lexsort((runs.start, runs.row)))

    def __call__(self, rows: Positions, columns: Positions) -> np.ndarray:
        down, across = window = hull(rows), hull(columns)
        zones = np.full((len(down), len(across)), NOWHERE, np.int32)
        _paint(zones, down.start, across.start, *self._near(down))
        return crop(zones, window, (rows, columns))

    def present(self, rows: Positions, columns: Positions) -> np.ndarray:
        """The zones that have pixels between the first and the last of these, without painting them."""
        runs = self._near(hull(rows))
        return np.unique(runs.zone[(runs.start <= columns[-1]) & (runs.stop > columns[0])])

    def overlap(self) -> list[int]:
        """Two zones that share a pixel, or none."""
        zone, row, start, stop = self._runs
        clashes = np.flatnonzero((row[1:] == row[:-1]) & (start[1:] < stop[:-1]))
        return sorted(zone[clashes[0] : clashes[0] + 2].tolist()) if len(clashes) else []

    def _near(self, rows: range) -> Runs:
        return self._runs.select(slice(*np.searchsorted(self._runs.row, [rows.start, rows.stop])))


class Stencil:
    """Says which pixels single geometries cover. A point covers all that it touches, as a line does."""

    def __init__(self, parts: np.ndarray, y: Dimension, x: Dimension) -> None:
        self._parts, self._grid = parts, (y, x)
        self._painter: Painter | None = None
        self._lock = threading.Lock()

    def __call__(self, rows: Positions, columns: Positions) -> np.ndarray:
        return self._traced()(rows, columns) != NOWHERE

    def reaches(self, rows: Positions, columns: Positions) -> bool:
        return len(self._traced().present(rows, columns)) > 0

    def _traced(self) -> Painter:
        """Not before it is needed, which a validation never comes to."""
        with self._lock:
            if self._painter is None:
                parts = self._parts.copy()
                points = shapely.get_dimensions(parts) == 0
                parts[points] = shapely.linestrings(
                    shapely.get_coordinates(parts[points])[:, None].repeat(2, 1)
                )
                self._painter = Painter(coverage(parts, np.zeros(len(parts), np.intp), *self._grid))
            return self._painter


def painted(like: Cube, flags: Callable[[Positions, Positions], np.ndarray]) -> Cube:
    """A mask on a cube's grid, from a function of rows and columns."""
    grid = tuple(replace(axis, chunk=1, chunk_offset=0) for axis in like.grid)  # it decodes no tiles
    return Cube(grid, np.dtype(np.float32), lambda region: Recipe((), lambda: flags(*region)), (BOOLEAN,))


@njit(nogil=True, cache=True)
def _paint(
    out: np.ndarray,
    top: int,
    left: int,
    zone: np.ndarray,
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
) -> None:
    for run in range(len(zone)):
        line = out[row[run] - top]
        for column in range(max(start[run] - left, 0), min(stop[run] - left, len(line))):
            line[column] = max(line[column], zone[run])


def load() -> None:
    Painter(Runs(*np.zeros((4, 1), np.intp)))(range(1), range(1))
