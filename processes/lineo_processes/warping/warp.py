"""A cube on another grid. A region reads just what lies under it, and what the method reaches from there."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from lineo_processes.cubes.cube import Cube, Encoding, Recipe
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.grid import resample
from lineo_processes.cubes.layout import gather
from lineo_processes.cubes.region import Region, crop, hull, shape
from lineo_processes.cubes.windows import planar
from lineo_processes.errors import OpenEOError
from lineo_processes.warping import areas, kernels
from lineo_processes.warping.places import Mapping

_KERNELS = {
    "bilinear": kernels.BILINEAR,
    "cubic": kernels.CUBIC,
    "cubicspline": kernels.SPLINE,
    "lanczos": kernels.LANCZOS,
}
_MEANS = {"average": areas.AVERAGE, "rms": areas.RMS}
_CHOICES = {
    "min": areas.MIN,
    "max": areas.MAX,
    "mode": areas.MODE,
    "q1": areas.Q1,
    "med": areas.MEDIAN,
    "q3": areas.Q3,
}


class _Sampler(NamedTuple):
    sample: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of planes and places
    corners: bool  # the places are those of the pixels' corners, not of their centres
    reach: tuple[float, float] = (0, 0)  # in rows and in columns of the source


def warp(cube: Cube, y: Dimension, x: Dimension, method: str) -> Cube:
    own_y, own_x = cube.grid
    y, x = replace(y, name=own_y.name), replace(x, name=own_x.name)
    if (own_x.crs is None) != (x.crs is None):
        message = "Only one of the grids has a coordinate reference system, so they cannot be aligned."
        raise OpenEOError("IncompatibleDataCubes", message)
    mapping = Mapping(own_y, own_x, y, x)
    same = own_y.matches(y) and own_x.matches(x) and method != "cubicspline"  # which smooths
    has_area = all(len(axis) and axis.pixel_size() for axis in (own_y, own_x, y, x))
    if same or not has_area or (method == "near" and not mapping.reprojects):
        return resample(cube, y, x)
    keeps_values = method == "near" or method in _CHOICES
    encodings = cube.encodings if keeps_values else _as_floats(cube, linear=method not in ("sum", "rms"))
    return _sampled(planar(cube), mapping, _sampler(method, mapping), encodings)


def _as_floats(cube: Cube, linear: bool) -> tuple[Encoding, ...]:
    """A published scale and offset still hold for a mean."""
    return tuple(Encoding(cube.dtype, None, each.units, each.scaling) for each in cube.encodings if linear)


def _sampler(method: str, mapping: Mapping) -> _Sampler:
    if method == "near":
        return _Sampler(kernels.nearest, corners=False)
    if method in _KERNELS:
        # Onto larger pixels a kernel widens, so that every pixel counts. GDAL lets 5% pass.
        down, across = (
            max(each, 1.0) if max(mapping.stretch) > 1 / 0.95 else 1.0 for each in mapping.stretch
        )
        sample = partial(kernels.interpolate, method=_KERNELS[method], down=down, across=across)
        radius = kernels.RADII[_KERNELS[method]]
        return _Sampler(sample, False, (radius * down, radius * across))
    if method == "sum":
        return _Sampler(partial(areas.sums, turn=mapping.turn), corners=True)
    loop, code = (areas.means, _MEANS[method]) if method in _MEANS else (areas.choices, _CHOICES[method])
    return _Sampler(partial(loop, turn=mapping.turn, method=code), corners=True)


def _sampled(cube: Cube, mapping: Mapping, sampler: _Sampler, encodings: tuple[Encoding, ...]) -> Cube:
    own_x = mapping.source_x
    extra = 0
    if abs(mapping.turn - len(own_x)) < 0.01:  # round the globe, each end is the other's neighbour
        extra = len(own_x) // 2 + 1
        picks = np.arange(-extra, len(own_x) + extra) % len(own_x)
        cube = gather([cube], replace(own_x, labels=range(len(picks))), picks)

    @lru_cache(maxsize=256)
    def window(rows: range, columns: range) -> tuple[range, ...]:
        ends = np.array(mapping.under(rows, columns)) + np.array([[0], [extra]])
        return tuple(
            range(max(math.floor(low - by - 1), 0), min(math.ceil(high + by + 1), len(whole)))
            for (low, high), by, whole in zip(ends, sampler.reach, cube.whole[-2:], strict=True)
        )

    @lru_cache(maxsize=4)  # bands and dates often come one by one
    def places(rows: range, columns: range) -> np.ndarray:
        more, shift = (1, 0.0) if sampler.corners else (0, 0.5)
        found = mapping.grid(
            np.arange(rows.start, rows.stop + more) + shift, range(columns.start, columns.stop + more), shift
        )
        # Adding first rounds alike for every region, and taking a whole number away is then exact.
        found[1] += extra
        for along, held in zip(found, window(rows, columns), strict=True):
            along -= held.start
        return found

    def recipe(region: Region) -> Recipe:
        box = hull(region[-2]), hull(region[-1])
        rows, columns = window(*box)
        if not (rows and columns):
            return Recipe((), partial(np.full, shape(region), np.nan, cube.dtype))

        def compute(block: np.ndarray) -> np.ndarray:
            planes = np.ascontiguousarray(block, cube.dtype).reshape(-1, *block.shape[-2:])
            held = (*region[:-2], *box)
            return crop(sampler.sample(planes, places(*box)).reshape(shape(held)), held, region)

        return Recipe([(cube, (*region[:-2], rows, columns))], compute)

    return Cube((*cube.dimensions[:-2], mapping.y, mapping.x), cube.dtype, recipe, encodings)
