"""Decodes the tiles of a plain TIFF straight into the engine's buffer, at half of GDAL's cost."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PLANARCONFIG, TIFF

from lineo.sources.reading import Reading

_CODECS = {
    COMPRESSION.NONE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.LZW,
    COMPRESSION.ZSTD,
}


@dataclass(frozen=True, eq=False)
class Tiles:
    path: Path
    dtype: np.dtype
    shape: tuple[int, int, int]  # of one tile: rows, columns and the bands interleaved in it
    extent: tuple[int, int]  # of the image
    offsets: np.ndarray  # by plane, tile row and tile column
    lengths: np.ndarray
    compression: int
    predictor: int

    def read(self, band: int, rows: range, columns: range, out: np.ndarray, reading: Reading) -> None:
        height, width, interleaved = self.shape
        plane, sample = divmod(band, interleaved)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            for row, rows_in, rows_out in _pieces(rows, height):
                for column, columns_in, columns_out in _pieces(columns, width):
                    target, place = out[rows_out, columns_out], (plane, row, column)
                    if (*target.shape, 1) == self.shape and target.flags.c_contiguous:
                        self._decode(descriptor, place, target[..., None])
                        continue
                    decode = partial(self._decode, descriptor, place, np.empty(self.shape, self.dtype))
                    tile = decode() if self._alone(rows, columns) else reading.tile((self, place), decode)
                    target[...] = tile[rows_in, columns_in, sample]
        finally:
            os.close(descriptor)

    def _alone(self, rows: range, columns: range) -> bool:
        """Whether a window shares no tile with another window or band."""
        return self.shape[2] == 1 and all(
            along.start % size == 0 and (along.stop % size == 0 or along.stop == end)
            for along, size, end in zip((rows, columns), self.shape, self.extent, strict=False)
        )

    def _decode(self, descriptor: int, place: tuple[int, int, int], tile: np.ndarray) -> np.ndarray:
        data = os.pread(descriptor, self.lengths[place], self.offsets[place])
        if len(data) < self.lengths[place]:
            raise ValueError("it is cut short")
        buffer = tile.reshape(-1).view(np.uint8)
        if self.compression == COMPRESSION.NONE:
            buffer[:] = np.frombuffer(data, np.uint8)
        elif len(TIFF.DECOMPRESSORS[self.compression](data, out=buffer)) != len(buffer):
            raise ValueError("a tile holds too few pixels")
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


def plain_tiles(path: Path) -> Tiles | None:
    """The file's tiles, or None if it takes GDAL to read them."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        if not (
            page.is_tiled
            and page.dtype is not None
            and page.compression in _CODECS
            and (page.predictor == 1 or (page.predictor in (2, 3) and page.compression != COMPRESSION.NONE))
            and page.bitspersample == page.dtype.itemsize * 8
            and np.dtype(tiff.byteorder + page.dtype.char).isnative
            and page.fillorder == 1
            and page.photometric in (1, 2, 3)  # GDAL converts the colours of the others
            and 0 < min(page.databytecounts) <= max(page.databytecounts) <= tiff.filehandle.size
        ):
            return None
        grid = (-1, -(-page.imagelength // page.tilelength), -(-page.imagewidth // page.tilewidth))
        interleaved = page.samplesperpixel if page.planarconfig == PLANARCONFIG.CONTIG else 1
        return Tiles(
            path,
            page.dtype,
            (page.tilelength, page.tilewidth, interleaved),
            (page.imagelength, page.imagewidth),
            np.reshape(page.dataoffsets, grid),
            np.reshape(page.databytecounts, grid),
            page.compression,
            page.predictor,
        )
