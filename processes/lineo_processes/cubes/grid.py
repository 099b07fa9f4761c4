"""Bringing one grid onto another."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from pyproj import Transformer

from lineo_processes.cubes.cube import Cube, Recipe
from lineo_processes.cubes.dimension import PIXEL_TOLERANCE, Dimension, same_crs
from lineo_processes.cubes.layout import NOWHERE, broadcast, gather, with_dimension
from lineo_processes.cubes.region import Positions, Region, as_array, hull, shape
from lineo_processes.errors import OpenEOError


def nearest(source: Dimension, coordinates: np.ndarray) -> np.ndarray:
    """The position of the pixel that holds each coordinate, or NOWHERE.

    A point on an edge belongs to the later pixel, as in GDAL.
    """
    if not len(source):
        return np.full(coordinates.shape, NOWHERE)
    sign = np.sign(source.step or source.labels[-1] - source.labels[0]) or 1
    centres, size = source.coordinates * sign, source.pixel_size()
    edges = np.concatenate(
        [centres[:1] - size / 2, (centres[1:] + centres[:-1]) / 2, centres[-1:] + size / 2]
    )
    if size == 0:
        return np.where(coordinates == source.labels[0], 0, NOWHERE)
    found = np.searchsorted(edges, coordinates * sign + size * 1e-6, side="right") - 1
    return np.where(found < len(source), found, NOWHERE)


def on_one_lattice(a: Dimension, b: Dimension) -> bool:
    """Whether the pixels are the same size and line up, wherever they start and end."""
    if not (len(a) and len(b) and a.pixel_size() and same_crs(a.crs, b.crs)):
        return a.matches(b)
    if abs(b.pixel_size() / a.pixel_size() - 1) > 0.01 or (a.step or 0) * (b.step or 0) < 0:
        return False
    tolerance = max(a.tolerance, b.tolerance)
    if a.step is None or b.step is None:
        places = nearest(a, b.coordinates)
        shared = places != NOWHERE
        return bool((np.abs(a.coordinates[places[shared]] - b.coordinates[shared]) <= tolerance).all())
    steps = round((b.labels[0] - a.labels[0]) / a.step) + np.array([0, len(b) - 1])
    # A step that comes from rounded coordinates is off by more the further it is followed.
    drift = a.rounding * np.abs(steps) / len(a)
    return bool((np.abs(a.labels[0] + steps * a.step - b.coordinates[[0, -1]]) <= tolerance + drift).all())


def covering(axis: Dimension, others: Iterable[Dimension]) -> Dimension:
    """The axis, with as many more pixels as it takes to cover the others."""
    if axis.step is None:
        for other in others:
            if more := other.coordinates[nearest(axis, other.coordinates) == NOWHERE].tolist():
                axis = axis.relabel(sorted([*axis.labels, *more], reverse=axis.axis == "y"))
        return axis
    reach = [(edge - axis.labels[0]) / axis.step for other in others for edge in other.edges()]
    # To the last pixel whose centre is covered.
    start = min(math.ceil(min(reach) - PIXEL_TOLERANCE), 0)
    stop = max(math.ceil(max(reach) - PIXEL_TOLERANCE), len(axis))
    if (start, stop) == (0, len(axis)):
        return axis
    centres = axis.labels[0] + np.arange(start, stop) * axis.step
    centres[-start : len(axis) - start] = axis.labels
    return replace(
        axis, labels=tuple(centres.tolist()), chunk_offset=(axis.chunk_offset + start) % axis.chunk
    )


def _wrapped(axis: Dimension, coordinates: np.ndarray) -> np.ndarray:
    """Longitudes as the axis counts them, be that from -180 or from 0."""
    if not (axis.is_longitude and len(axis)):
        return coordinates
    return coordinates - 360 * np.floor((coordinates - axis.edges()[0] + axis.pixel_size() * 1e-6) / 360)


def resample(cube: Cube, y: Dimension, x: Dimension) -> Cube:
    """The cube on another grid, by nearest neighbour, with no-data outside its own."""
    own_y, own_x = cube.grid
    if not same_crs(own_x.crs, x.crs):
        return _reproject(cube, y, x)
    for own, target in (own_y, y), (own_x, x):
        if own.name != target.name:
            cube = with_dimension(cube, own.name, replace(own, name=target.name))
        if not own.matches(target):
            cube = gather([cube], target, nearest(own, _wrapped(own, target.coordinates)))
    return cube


def _reproject(cube: Cube, y: Dimension, x: Dimension) -> Cube:
    own_y, own_x = cube.grid
    if own_x.crs is None or x.crs is None:
        message = (
            "One cube has a coordinate reference system and the other has none, so they cannot be aligned."
        )
        raise OpenEOError("IncompatibleDataCubes", message)
    others = [dimension for dimension in cube.dimensions if dimension.axis is None]
    cube = broadcast(cube, [*others, own_y, own_x])
    transformer = Transformer.from_crs(x.crs, own_x.crs, always_xy=True)

    @lru_cache(maxsize=4)
    def sources(rows: Positions, columns: Positions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        xs, ys = transformer.transform(
            *np.meshgrid(x.coordinates[as_array(columns)], y.coordinates[as_array(rows)])
        )
        row, column = nearest(own_y, ys), nearest(own_x, _wrapped(own_x, xs))
        inside = (row != NOWHERE) & (column != NOWHERE)
        return inside, row[inside], column[inside]

    def recipe(region: Region) -> Recipe:
        inside, row, column = sources(*region[-2:])
        if not inside.any():
            return Recipe((), lambda: np.full(shape(region), np.nan, cube.dtype))
        rows, columns = hull([row.min(), row.max()]), hull([column.min(), column.max()])

        def compute(block: np.ndarray) -> np.ndarray:
            result = np.full(shape(region), np.nan, cube.dtype)
            result[..., inside] = block[..., row - rows.start, column - columns.start]
            return result

        return Recipe([(cube, (*region[:-2], rows, columns))], compute)

    return Cube((*others, y, x), cube.dtype, recipe, cube.encodings)
