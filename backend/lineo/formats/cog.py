"""Writes a cloud-optimised GeoTIFF in one pass, compressing its tiles on all threads.

GDAL's COG driver first needs the whole image in another file, and overviews in a third. Here GDAL only
spells the georeference, tifffile lays out the headers, and the tiles follow in the order that GDAL
documents for its driver: smallest overview first, each tile between a leader and a trailer.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
import tifffile

from lineo import pages
from lineo.formats.encoding import encode
from lineo.formats.pieces import streamed
from lineo_processes.cubes.cube import Encoding

CODECS: dict[str, tuple[str, Callable[..., Any]]] = {  # with tifffile's name for each
    "DEFLATE": ("adobe_deflate", partial(imagecodecs.deflate_encode, level=1)),
    "ZSTD": ("zstd", partial(imagecodecs.zstd_encode, level=1)),
    "LZW": ("lzw", lambda tile: imagecodecs.lzw_encode(tile.tobytes())),
}
_TILE = 512
_HELD = 2**24  # pixels that each thread compresses before they are written
_NODATA_TAG = 42113
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)

Tag = tuple[Any, ...]  # as tifffile takes one: code, type, count, value and "write once"
Size = tuple[int, int]


class Layout(NamedTuple):
    side: int  # of a tile; 0 leaves the choice open
    overviews: str  # AUTO, ALL or OFF
    codec: str


def write_cog(
    path: Path, planes: Sequence[np.ndarray], encoding: Encoding, tags: list[Tag], layout: Layout
) -> None:
    levels = [planes[0].shape]
    side = layout.side or min(_TILE, math.ceil(max(levels[0]) / 16) * 16)
    while max(levels[-1]) > {"AUTO": side, "ALL": 1, "OFF": math.inf}[layout.overviews]:
        levels.append((math.ceil(levels[-1][0] / 2), math.ceil(levels[-1][1] / 2)))
    _write_headers(path, levels, len(planes), side, encoding, tags, layout.codec)
    tiles = (
        (level, plane, top, left)
        for level in reversed(levels)
        for plane in planes
        for top, left in itertools.product(range(0, level[0], side), range(0, level[1], side))
    )
    predict = imagecodecs.floatpred_encode if encoding.dtype.kind == "f" else imagecodecs.delta_encode

    def compress(tile: tuple[Size, np.ndarray, int, int]) -> tuple[Size, bytes]:
        stored = encode(_cut(*tile, side), encoding, (side, side))
        return tile[0], CODECS[layout.codec][1](predict(stored, axis=-1))

    places: dict[Size, list[tuple[int, int]]] = {level: [] for level in levels}
    with path.open("ab") as stream:
        for level, data in streamed(compress, tiles, share=min(_HELD // side**2, 64)):
            places[level].append(_append(stream, data))
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for page, level in zip(tiff.pages, levels, strict=True):
            for name, column in zip(
                ("TileOffsets", "TileByteCounts"), zip(*places[level], strict=True), strict=True
            ):
                page.aspage().tags[name].overwrite(column)


def _write_headers(
    path: Path, levels: list[Size], bands: int, side: int, encoding: Encoding, tags: list[Tag], codec: str
) -> None:
    tiles = [bands * math.ceil(height / side) * math.ceil(width / side) for height, width in levels]
    # LZW can make noise half as large again.
    big = sum(tiles) * side**2 * encoding.dtype.itemsize > (2.8e9 if codec == "LZW" else 4e9)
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
                compression=CODECS[codec][0],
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
    return pages.picked(plane, rows, columns)


def _append(stream: BinaryIO, data: bytes) -> tuple[int, int]:
    offset = stream.tell() + 4
    stream.writelines([len(data).to_bytes(4, "little"), data, data[-4:]])
    return offset, len(data)
