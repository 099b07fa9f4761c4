"""Writes a cloud-optimised GeoTIFF in one pass, compressing its tiles on all threads.

GDAL's COG driver first needs the whole image in another file, and overviews in a third. Here GDAL only
spells the georeference, tifffile lays out the headers, and the tiles follow in the order that GDAL
documents for its driver: smallest overview first, each tile between a leader and a trailer.
"""

import io
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import rasterio
import tifffile
from pyproj import CRS
from rasterio.transform import Affine

from lineo import parallel
from lineo.formats.encoding import encode
from lineo_processes.cubes.cube import Encoding
from lineo_processes.errors import OpenEOError

_TILE = 512
_BATCH = 128  # compressed tiles held in memory
_GEO_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113}
_NODATA_TAG = 42113
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)

Tag = tuple[Any, ...]  # as tifffile takes one: code, type, count, value and "write once"
Size = tuple[int, int]


def geo_tags(crs: CRS | None, transform: Affine, names: Sequence[str], encoding: Encoding) -> list[Tag]:
    """The tags that GDAL gives a file of one pixel with this georeference, these bands and this no-data."""
    profile = {
        "width": 1,
        "height": 1,
        "count": len(names),
        "dtype": encoding.dtype,
        "nodata": encoding.nodata,
    }
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", crs=crs and crs.to_wkt(), transform=transform, **profile) as dataset:
            dataset.descriptions = tuple(names)
        with tifffile.TiffFile(io.BytesIO(memory.read())) as tiff:
            tags = [_copy(tag) for tag in tiff.pages.first.tags if tag.code in _GEO_TAGS]
    if crs and not any(tag[0] == 34735 for tag in tags):
        raise OpenEOError("FormatUnsuitable", f"GTiff cannot describe the CRS '{crs.name}'. Use netCDF.")
    return tags


def _copy(tag: tifffile.TiffTag) -> Tag:
    code, kind, count, value, _ = tag.astuple()
    # tifffile ends text with a NUL of its own.
    return code, kind, count, value.rstrip(b"\0") if kind == tifffile.DATATYPE.ASCII else value, False


def write_cog(path: Path, planes: Sequence[np.ndarray], encoding: Encoding, tags: list[Tag]) -> None:
    levels = [planes[0].shape]
    while max(levels[-1]) > _TILE:
        levels.append((math.ceil(levels[-1][0] / 2), math.ceil(levels[-1][1] / 2)))
    side = min(_TILE, math.ceil(max(levels[0]) / 16) * 16)
    _write_headers(path, levels, len(planes), side, encoding, tags)
    tiles = [
        (level, plane, top, left)
        for level in reversed(levels)
        for plane in planes
        for top, left in itertools.product(range(0, level[0], side), range(0, level[1], side))
    ]
    places: dict[Size, list[tuple[int, int]]] = {level: [] for level in levels}
    with path.open("ab") as stream:
        for start in range(0, len(tiles), _BATCH):
            batch = tiles[start : start + _BATCH]
            compressed = parallel.each(lambda tile: _compress(_cut(*tile, side), side, encoding), batch)
            for (level, *_), data in zip(batch, compressed, strict=True):
                places[level].append(_append(stream, data))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page, level in zip(tiff.pages, levels, strict=True):
            for name, column in zip(
                ("TileOffsets", "TileByteCounts"), zip(*places[level], strict=True), strict=True
            ):
                page.aspage().tags[name].overwrite(column)


def _write_headers(
    path: Path, levels: list[Size], bands: int, side: int, encoding: Encoding, tags: list[Tag]
) -> None:
    tiles = [bands * math.ceil(height / side) * math.ceil(width / side) for height, width in levels]
    big = sum(tiles) * side**2 * encoding.dtype.itemsize > 4e9
    with tifffile.TiffWriter(path, bigtiff=big, byteorder="<") as writer:
        writer.filehandle.write(b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(_LAYOUT), _LAYOUT))
        for index, (level, count) in enumerate(zip(levels, tiles, strict=True)):
            writer.write(
                itertools.repeat(b"", count),
                shape=(bands, *level) if bands > 1 else level,
                dtype=encoding.dtype,
                photometric="minisblack",
                planarconfig="separate" if bands > 1 else None,
                tile=(side, side),
                compression="adobe_deflate",
                predictor=3 if encoding.dtype.kind == "f" else 2,
                subfiletype=1 if index else 0,
                extratags=[tag for tag in tags if not index or tag[0] == _NODATA_TAG],
                metadata=None,
                software=False,
            )


def _cut(level: Size, plane: np.ndarray, top: int, left: int, side: int) -> np.ndarray:
    """One tile. Overviews take the nearest pixel, which is right for classes too."""
    if level == plane.shape:
        return plane[top : top + side, left : left + side]
    rows, columns = (
        ((np.arange(start, min(start + side, own)) + 0.5) * full / own).astype(np.intp)
        for start, own, full in zip((top, left), level, plane.shape, strict=True)
    )
    return plane[rows, columns[0] : columns[-1] + 1].take(columns - columns[0], axis=1)


def _compress(values: np.ndarray, side: int, encoding: Encoding) -> bytes:
    tile = np.zeros((side, side), encoding.dtype)
    tile[: values.shape[0], : values.shape[1]] = encode(values, encoding)
    predict = imagecodecs.floatpred_encode if encoding.dtype.kind == "f" else imagecodecs.delta_encode
    return imagecodecs.deflate_encode(predict(tile, axis=-1), level=1)  # type: ignore[arg-type, return-value]


def _append(stream: BinaryIO, data: bytes) -> tuple[int, int]:
    offset = stream.tell() + 4
    stream.writelines([len(data).to_bytes(4, "little"), data, data[-4:]])
    return offset, len(data)
