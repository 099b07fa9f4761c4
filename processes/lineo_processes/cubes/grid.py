"""Bringing one grid onto another."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lineo_processes.cubes.centres import Centres
from lineo_processes.cubes.cube import Cube, from_array
from lineo_processes.cubes.dimension import PIXEL_TOLERANCE, Dimension, same_crs
from lineo_processes.cubes.layout import NOWHERE, broadcast, gather, with_dimension
from lineo_processes.cubes.windows import planar
from lineo_processes.errors import OpenEOError
from lineo_processes.warping.places import Mapping
from lineo_processes.warping.sampled import NEAREST, sampled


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
    if len(own_y) and len(own_x) and own_y.pixel_size() and own_x.pixel_size():
        return sampled(cube, Mapping(own_y, own_x, y, x), NEAREST, cube.encodings)
    dimensions = (*planar(cube).dimensions[:-2], y, x)  # no centre can fall into data without an area
    nothing = broadcast(from_array(np.array(np.nan, cube.dtype)), dimensions)
    return replace(nothing, encodings=cube.encodings)
