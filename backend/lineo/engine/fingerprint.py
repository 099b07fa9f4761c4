"""A checksum of a result's values and labels, which no format, codec or library version changes."""

import json

import imagecodecs
import numpy as np
import shapely

from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension

_PIECE = 2**16


def fingerprint(cube: Cube, values: np.ndarray) -> str:
    """CRC-32, since a result may be gigabytes, and the file's SHA-256 already guards against forgery."""
    crc = imagecodecs.deflate_crc32(json.dumps(list(map(_labels, cube.dimensions)), default=str).encode())
    for piece in np.nditer(
        values, ["external_loop", "buffered", "zerosize_ok"], buffersize=_PIECE, order="C"
    ):
        plain = np.add(piece, 0, dtype=cube.dtype)  # with one kind of zero, and one of NaN
        np.copyto(plain, np.nan, where=np.isnan(plain))
        crc = imagecodecs.deflate_crc32(plain, crc)  # type: ignore[arg-type]
    return f"{crc:08x}"


def _labels(dimension: Dimension) -> list[object]:
    if dimension.axis and dimension.step:
        return [dimension.name, len(dimension), *dimension.edges()]
    if dimension.type == "geometry":
        return [
            (shapely.to_wkb(each.geometry, hex=True), each.id, each.properties) for each in dimension.labels
        ]
    return [dimension.name, *dimension.plain_labels()]
