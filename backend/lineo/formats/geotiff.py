"""GeoTIFF: one file for each date, with every other label as a band."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.transform import Affine

from lineo.formats.cog import geo_tags, write_cog
from lineo.formats.encoding import settle
from lineo.formats.format import Format, with_ending
from lineo.formats.labelled import is_dated
from lineo.record import Written
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.instant import Instant
from lineo_processes.errors import listing

_MOST_BANDS = 65535


def _objection(data: Any) -> str | None:
    if not isinstance(data, Cube):
        return "it is not a data cube. Use JSON."
    if not data.is_raster:
        return f"it needs x and y, and this cube has {listing(data.names)}. Use netCDF or JSON."
    if any(dimension.step is None for dimension in data.grid):
        return "its pixels are unevenly spaced, or of unknown size. Use netCDF."
    if np.prod([len(dimension) for dimension in _arrange(data)[1]]) > _MOST_BANDS:
        return f"it would have more than {_MOST_BANDS} bands. Use netCDF."
    return None


def _arrange(cube: Cube) -> tuple[list[Dimension], list[Dimension]]:
    """The dimension that becomes files, if there is one, and those that become bands."""
    rest = [dimension for dimension in cube.dimensions if dimension.axis is None]
    dated = [dimension for dimension in rest if is_dated(dimension)][:1]
    return dated, [dimension for dimension in rest if dimension not in dated]


def transform(y: Dimension, x: Dimension) -> Affine:
    return Affine(x.pixel_size(), 0, x.edges()[0], 0, -y.pixel_size(), y.edges()[1])


def _write(cube: Cube, values: np.ndarray, stem: Path, options: dict[str, Any]) -> list[Written]:
    (y, x), (dated, banded) = cube.grid, _arrange(cube)
    encoding = settle(values, cube.encoding())
    values = values.transpose([cube.axis(dimension.name) for dimension in (*dated, *banded, y, x)])
    values = values[..., :: -int(np.sign(y.step or -1)), :: int(np.sign(x.step or 1))]
    names = ["_".join(map(str, labels)) for labels in itertools.product(*(each.labels for each in banded))]
    tags = geo_tags(x.crs, transform(y, x), names, encoding)
    files = []
    for position, ending in enumerate(_endings(dated[0].labels) if dated else [".tif"]):
        image = values[position] if dated else values
        path = with_ending(stem, ending)
        write_cog(path, [image[index] for index in np.ndindex(image.shape[:-2])], encoding, tags)
        dimensions = (*(each.select([position]) for each in dated), *banded, y, x)
        files.append(Written(path, dimensions, {name or "var": encoding for name in names}))
    return files


def _endings(times: tuple[Instant, ...]) -> list[str]:
    """The date, and the time too if that is what tells two files apart."""
    if len({time[:3] for time in times}) == len(times):
        return [f"_{str(time)[:10]}Z.tif" for time in times]
    return [f"_{str(time).replace(':', '')}.tif" for time in times]


GEOTIFF = Format(
    "GTiff",
    "Cloud-optimised GeoTIFF",
    "image/tiff; application=geotiff; profile=cloud-optimized",
    ("raster",),
    _objection,
    _write,
)
