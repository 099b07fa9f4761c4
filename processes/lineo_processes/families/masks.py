"""Masking by a cube and by geometries."""

import math
from copy import copy

import numpy as np
import shapely
import shapely.affinity

from lineo_processes.cubes.cube import BOOLEAN, Cube, Encoding, Recipe, common_encoding
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.grid import resample
from lineo_processes.cubes.layout import gather, pick
from lineo_processes.cubes.pixelwise import as_cubes, number, overwrite, pixelwise, truth, working_dtype
from lineo_processes.cubes.region import Region, as_array, shape
from lineo_processes.errors import OpenEOError, invalid, listing
from lineo_processes.geojson import Geometries, geometries_on_grid
from lineo_processes.registry import process

Replacement = float | bool | str | None


@process
def mask(data: Cube, mask: Cube, replacement: Replacement) -> Cube:
    if data.is_raster and mask.is_raster:
        mask = resample(mask, *data.grid)
    for dimension in mask.dimensions:
        mask = aligned(mask, dimension, data, "mask")
    return _replace(data, mask, replacement)


def aligned(cube: Cube, own: Dimension, data: Cube, parameter: str) -> Cube:
    """A mask or the like, with the data's labels along one of its dimensions."""
    target = data[own.name] if own.name in data.names else None
    if target is not None and own.matches(target):
        return cube
    # A mask made from one band, such as SCL, is meant for all bands.
    if len(own) == 1 and own.type == "bands" and (parameter == "mask" or target is None):
        return pick(cube, own.name, 0)
    if target is None:
        message = f"'{parameter}' has a dimension '{own.name}', but the data has only {listing(data.names)}."
        raise OpenEOError("IncompatibleDataCubes", message)
    places = [own.position(label) for label in target.labels]
    if lacking := [label for label, place in zip(target.labels, places, strict=True) if place is None]:
        message = f"'{parameter}' lacks these labels of '{own.name}': {listing(lacking)}."
        raise OpenEOError("IncompatibleDataCubes", message)
    return gather([cube], target, np.array(places, np.intp))


def _replace(data: Cube, where: Cube, replacement: Replacement) -> Cube:
    if isinstance(replacement, str):
        raise invalid("replacement", "a pixel is a number or a boolean, not text.")
    dtype, value = working_dtype([data, replacement]), number(replacement)
    encodings = tuple(_holding(encoding, replacement) for encoding in data.encodings)

    def masked(block: np.ndarray, flags: np.ndarray) -> np.ndarray:
        return overwrite(block, truth(flags), value, dtype)

    return pixelwise(masked, [data, where], encodings, promote=False, dtype=dtype)


def _holding(encoding: Encoding, replacement: float | bool | None) -> Encoding:
    """The encoding, widened if it cannot hold the replacement."""
    if replacement is None or encoding.dtype.kind == "f" or math.isnan(replacement):
        return encoding
    if encoding.dtype.kind in "iu" and float(replacement).is_integer():
        limits = np.iinfo(encoding.dtype)
        if limits.min <= replacement <= limits.max:
            return encoding
    return common_encoding([encoding, as_cubes([replacement])[0].encoding()])


@process
def mask_polygon(data: Cube, mask: Geometries, replacement: Replacement, inside: bool) -> Cube:
    return mask_geometries(data, geometries_on_grid(mask, data.grid[1], "mask"), replacement, inside)


def mask_geometries(
    data: Cube, shapes: list[shapely.Geometry], replacement: Replacement = None, inside: bool = False
) -> Cube:
    """Replace the pixels outside the shapes, or those `inside`."""
    y, x = data.grid
    if x.is_longitude:
        shapes = [shapely.affinity.translate(each, turn) for each in shapes for turn in (-360, 0, 360)]
    tree = shapely.STRtree(shapes)
    half = np.array([[x.pixel_size()], [y.pixel_size()]]) / 2

    def covered(region: Region) -> np.ndarray:
        ys, xs = y.coordinates[as_array(region[0])], x.coordinates[as_array(region[1])]
        result = np.zeros(shape(region), bool)
        (west, east), (south, north) = [[xs.min(), xs.max()], [ys.min(), ys.max()]] + half * [-1, 1]
        for geometry in tree.geometries.take(tree.query(shapely.box(west, south, east, north))):
            (left, right), (bottom, top) = np.reshape(geometry.bounds, (2, 2)).T + half * [-1, 1]
            window = np.ix_((ys >= bottom) & (ys <= top), (xs >= left) & (xs <= right))
            result[window] |= _hits(geometry, xs[window[1]], ys[window[0]], *half[:, 0])
        return result if inside else ~result

    where = Cube((y, x), np.dtype(np.float32), lambda region: Recipe((), lambda: covered(region)), (BOOLEAN,))
    if replacement is not None:  # no-data stays no-data
        where = pixelwise(lambda flags, block: flags & ~np.isnan(block), [where, data], promote=False)
    return _replace(data, where, replacement)


def _hits(geometry: shapely.Geometry, xs: np.ndarray, ys: np.ndarray, dx: float, dy: float) -> np.ndarray:
    """A polygon takes the pixels whose centres it holds; a point or line takes those that it touches."""
    # A prepared geometry is not safe to share between threads, so each call prepares its own copy.
    geometry = copy(geometry)
    shapely.prepare(geometry)
    if shapely.get_dimensions(geometry) == 2:
        return shapely.intersects_xy(geometry, xs, ys)
    return shapely.intersects(geometry, shapely.box(xs - dx, ys - dy, xs + dx, ys + dy))
