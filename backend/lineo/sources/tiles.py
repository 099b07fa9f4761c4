"""Decodes the tiles of a plain TIFF straight into the engine's buffer.

That takes half of GDAL's time, and it is stricter: GDAL lets some damaged DEFLATE data pass as pixels.
A strip counts as a tile as wide as the image.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import tifffile
from tifffile import COMPRESSION, PLANARCONFIG, TIFF

from lineo.sources.files import File
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote

logging.getLogger("tifffile").setLevel(logging.ERROR)  # it remarks on tags that are left to GDAL

_CODECS = {
    COMPRESSION.NONE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.LZW,
    COMPRESSION.ZSTD,
}
_LARGEST_TILE = 2**25  # bytes. GDAL can read a part of a larger one, such as an image in a single strip

Place = tuple[int, int, int]  # plane, tile row and tile column


@dataclass(frozen=True, eq=False)
class Tiles:
    file: File | Remote
    dtype: np.dtype
    shape: tuple[int, int, int]  # of one tile: rows, columns and the bands interleaved in it
    extent: tuple[int, int]  # of the image
    offsets: np.ndarray  # by Place
    lengths: np.ndarray
    compression: int
    predictor: int

    def read(self, band: int, rows: range, columns: range, out: np.ndarray, reading: Reading) -> None:
        height, width, interleaved = self.shape
        plane, sample = divmod(band, interleaved)
        down, across, alone = _pieces(rows, height), _pieces(columns, width), self._alone(rows, columns)
        spans = [self._span((plane, row, column)) for row, _, _ in down for column, _, _ in across]
        with self.file.ranges(spans) as fetch:
            for row, rows_in, rows_out in down:
                for column, columns_in, columns_out in across:
                    target, place = out[rows_out, columns_out], (plane, row, column)
                    if (*target.shape, 1) == self.shape and target.flags.c_contiguous:
                        self._decode(fetch, place, target[..., None])
                        continue
                    decode = partial(self._decode, fetch, place, np.empty(self.shape, self.dtype))
                    tile = decode() if alone else reading.tile((self, place), decode)
                    target[...] = tile[rows_in, columns_in, sample]

    def _span(self, place: Place) -> tuple[int, int]:
        return self.offsets.item(place), self.lengths.item(place)

    def _alone(self, rows: range, columns: range) -> bool:
        """Whether a window shares no tile with another window or band."""
        return self.shape[2] == 1 and all(
            along.start % size == 0 and (along.stop % size == 0 or along.stop == end)
            for along, size, end in zip((rows, columns), self.shape, self.extent, strict=False)
        )

    def _decode(self, fetch: Callable[[int, int], bytes], place: Place, tile: np.ndarray) -> np.ndarray:
        data = fetch(*self._span(place))
        buffer = tile.reshape(-1).view(np.uint8)
        if self.compression == COMPRESSION.NONE:
            decoded = min(len(data), len(buffer))
            buffer[:decoded] = np.frombuffer(data, np.uint8, decoded)
        else:
            decoded = len(TIFF.DECOMPRESSORS[self.compression](data, out=buffer))
        # The last row of tiles may end with the image.
        if decoded < min(len(tile), self.extent[0] - place[1] * len(tile)) * tile[0].nbytes:
            raise ValueError("a tile is cut short")
        if self.predictor == 2:  # differences of the bit patterns, whatever the type
            bits = tile.view(f"u{tile.itemsize}")
            TIFF.UNPREDICTORS[2](bits, axis=1, out=bits)
        elif self.predictor == 3:
            tile[...] = TIFF.UNPREDICTORS[3](tile, axis=1)
        return tile


def _pieces(along: range, size: int) -> list[tuple[int, slice, slice]]:
    """For each tile under a run of pixels: its index, the part that is needed, and where that goes."""
    pieces = []
    for index in range(along.start // size, (along.stop - 1) // size + 1):
        start, stop = max(along.start, index * size), min(along.stop, (index + 1) * size)
        inside = slice(start - index * size, stop - index * size)
        pieces.append((index, inside, slice(start - along.start, stop - along.start)))
    return pieces


def plain_tiles(file: File | Remote) -> Tiles | None:
    """The file's tiles, or None if it takes GDAL to read them."""
    with file.stream() as stream, tifffile.TiffFile(stream) as tiff:
        page, dtype = tiff.pages.first, tiff.pages.first.dtype
        height, width = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        )
        interleaved = page.samplesperpixel if page.planarconfig == PLANARCONFIG.CONTIG else 1
        if not (
            dtype is not None
            and page.compression in _CODECS
            and (page.predictor == 1 or (page.predictor in (2, 3) and page.compression != COMPRESSION.NONE))
            and page.bitspersample == dtype.itemsize * 8
            and np.dtype(tiff.byteorder + dtype.char).isnative
            and page.fillorder == 1
            and page.photometric in (1, 2, 3)  # GDAL converts the colours of the others
            and height * width * interleaved * dtype.itemsize <= _LARGEST_TILE
            and 0 < min(page.databytecounts) <= max(page.databytecounts) <= 2 * _LARGEST_TILE
        ):
            return None
        grid = (-1, -(-page.imagelength // height), -(-page.imagewidth // width))
        return Tiles(
            file,
            dtype,
            (height, width, interleaved),
            (page.imagelength, page.imagewidth),
            np.reshape(page.dataoffsets, grid),
            np.reshape(page.databytecounts, grid),
            page.compression,
            page.predictor,
        )
