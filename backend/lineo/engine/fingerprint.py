"""A checksum of a result's values and labels, which no format, codec or library version changes."""

import json

import imagecodecs
import numpy as np
import shapely

from lineo.formats.pieces import runs
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.features import shapes_of

_PIECE = 2**18


def fingerprint(cube: Cube, values: np.ndarray) -> str:
    """CRC-32, since a result may be gigabytes, and the file's SHA-256 already guards against forgery."""
    crc = imagecodecs.deflate_crc32(json.dumps(list(map(_labels, cube.dimensions)), default=str).encode())
    values = np.atleast_1d(np.asarray(values))
    for piece in runs(values.shape, _PIECE):
        plain = np.add(values[piece], 0, dtype=cube.dtype, order="C")  # with one kind of zero, and one of NaN
        np.copyto(plain, np.nan, where=np.isnan(plain))
        crc = imagecodecs.deflate_crc32(plain.ravel(), crc)
    return f"{crc:08x}"


def _labels(dimension: Dimension) -> list[object]:
    if dimension.axis and dimension.step:
        return [dimension.name, len(dimension), *dimension.edges()]
    if dimension.type == "geometry":
        shapes = shapely.to_wkb(shapes_of(dimension))  # GEOS's own hex is slow
        return [
            (shape and shape.hex().upper(), each.id, each.properties)
            for shape, each in zip(shapes, dimension.labels, strict=True)
        ]
    return [dimension.name, *dimension.plain_labels()]
