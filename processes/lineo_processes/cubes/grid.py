"""Bringing one grid onto another."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from lineo_processes.cubes.centres import Centres
from lineo_processes.cubes.cube import Cube, Recipe
from lineo_processes.cubes.dimension import PIXEL_TOLERANCE, Dimension, same_crs
from lineo_processes.cubes.layout import NOWHERE, broadcast, gather, with_dimension
from lineo_processes.cubes.region import Positions, Region, as_array, shape
from lineo_processes.errors import OpenEOError
from lineo_processes.extents import transformer


def nearest(source: Dimension, coordinates: np.ndarray) -> np.ndarray:
    """The position of the pixel that holds each coordinate, or NOWHERE.

    A point on an edge belongs to the later pixel, as in GDAL.
    """
    if not len(source):
        return np.full(coordinates.shape, NOWHERE)
    if isinstance(source.labels, Centres) and source.step:
        places = (coordinates - source.labels[0]) / source.step + (0.5 + 1e-6)
        return np.where((places >= 0) & (places < len(source)), places, NOWHERE).astype(np.intp)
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
    axis = replace(axis, chunk_offset=(axis.chunk_offset + start) % axis.chunk)
    if isinstance(axis.labels, Centres):
        return replace(axis, labels=axis.labels.extended(start, stop))
    centres = axis.labels[0] + np.arange(start, stop) * axis.step
    centres[-start : len(axis) - start] = axis.labels
    return replace(axis, labels=tuple(centres.tolist()))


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
    project = transformer(x.crs, own_x.crs).transform

    def locate(ys: np.ndarray, xs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        xs, ys = project(xs, ys)
        with np.errstate(invalid="ignore"):
            return ys, _wrapped(own_x, xs)

    @lru_cache(maxsize=256)
    def window(rows: Positions, columns: Positions) -> tuple[range, range]:
        """What lies under a region is bounded by what lies under its rim, so planning needs no more."""
        ys, xs = y.coordinates[as_array(rows)], x.coordinates[as_array(columns)]
        sides = np.meshgrid(ys, xs[[0, -1]]), np.meshgrid(ys[[0, -1]], xs)
        own_ys, own_xs = locate(*(np.concatenate(both, axis=None) for both in zip(*sides, strict=True)))
        # But not if the rim leaves the globe, or goes round a pole or across the seam of the longitudes.
        if not np.isfinite([own_ys, own_xs]).all() or (x.is_longitude and np.ptp(xs) > 90):
            return range(len(own_y)), range(len(own_x))
        if own_x.is_longitude and np.ptp(own_xs) > 180:
            return range(len(own_y)), range(len(own_x))
        return _spanning(own_y, own_ys), _spanning(own_x, own_xs)

    @lru_cache(maxsize=4)
    def sources(rows: Positions, columns: Positions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ys, xs = np.meshgrid(y.coordinates[as_array(rows)], x.coordinates[as_array(columns)], indexing="ij")
        row, column = map(nearest, (own_y, own_x), locate(ys, xs))
        inside = (row != NOWHERE) & (column != NOWHERE)
        held = window(rows, columns)
        return inside, row[inside] - held[0].start, column[inside] - held[1].start

    def compute(region: Region, block: np.ndarray) -> np.ndarray:
        inside, row, column = sources(*region[-2:])
        result = np.full(shape(region), np.nan, cube.dtype)
        result[..., inside] = block[..., row, column]
        return result

    def recipe(region: Region) -> Recipe:
        if not all(needed := window(*region[-2:])):
            return Recipe((), lambda: np.full(shape(region), np.nan, cube.dtype))
        return Recipe([(cube, (*region[:-2], *needed))], partial(compute, region))

    return Cube((*others, y, x), cube.dtype, recipe, cube.encodings)


def _spanning(axis: Dimension, coordinates: np.ndarray) -> range:
    """The pixels from the lowest coordinate to the highest, and one to spare at each end."""
    (low, high), least, most = axis.edges(), coordinates.min(), coordinates.max()
    if most < low or least > high:
        return range(0)
    ends = nearest(axis, np.clip([least, most], *sorted([axis.labels[0], axis.labels[-1]])))
    return range(max(ends.min() - 1, 0), min(ends.max() + 2, len(axis)))
