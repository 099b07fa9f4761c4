"""Finds the tiles of a plain TIFF, so that they can be decoded without GDAL.

That takes half of GDAL's time, and it is stricter: GDAL lets some damaged DEFLATE data pass as pixels.
A strip counts as a tile as wide as the image.
"""

import logging
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PLANARCONFIG

from lineo.sources import chunked
from lineo.sources.codecs import Codec
from lineo.sources.files import File
from lineo.sources.indexed import Indexed
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo_processes.cubes.region import Region, positions

logging.getLogger("tifffile").setLevel(logging.ERROR)  # it remarks on tags that are left to GDAL

_PREDICTING = {
    COMPRESSION.ADOBE_DEFLATE: "deflate",
    COMPRESSION.DEFLATE: "deflate",
    COMPRESSION.LZW: "lzw",
    COMPRESSION.ZSTD: "zstd",
}
_CODECS: dict[int, str] = {COMPRESSION.NONE: "none", COMPRESSION.PACKBITS: "packbits", **_PREDICTING}
_LARGEST_TILE = 2**25  # bytes. GDAL can read a part of a larger one, such as an image in a single strip


def plain_tiles(file: File | Remote) -> Indexed | None:
    """An array of planes, rows, columns and interleaved bands, or None if it takes GDAL to read the file."""
    with file.stream() as stream, tifffile.TiffFile(stream) as tiff:
        page, dtype = tiff.pages.first, tiff.pages.first.dtype
        height, width = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        )
        interleaved = page.samplesperpixel if page.planarconfig == PLANARCONFIG.CONTIG else 1
        index = np.array([page.dataoffsets, page.databytecounts], np.int64).T
        if dtype is None or page.compression not in _CODECS:
            return None
        swapped = not np.dtype(tiff.byteorder + dtype.char).isnative
        predictors = (1,) if page.compression not in _PREDICTING else (1, 2) if swapped else (1, 2, 3)
        sparse = index[:, 1] == 0
        fill = _fill(page.tags.valueof("GDAL_NODATA"), dtype) if sparse.any() else 0
        if not (
            page.predictor in predictors
            and page.bitspersample == dtype.itemsize * 8
            and page.fillorder == 1
            and page.photometric in (1, 2, 3)  # GDAL converts the colours of the others
            and height * width * interleaved * dtype.itemsize <= _LARGEST_TILE
            and index[:, 1].max() <= 2 * _LARGEST_TILE
            and not index[sparse].any()
            and fill is not None
        ):
            return None
        grid = (-1, -(-page.imagelength // height), -(-page.imagewidth // width), 1, 2)
        return Indexed(
            file,
            dtype,
            (page.samplesperpixel // interleaved, page.imagelength, page.imagewidth, interleaved),
            (1, height, width, interleaved),
            index.reshape(grid),
            Codec(_CODECS[page.compression], swapped, predictor=page.predictor, fill=fill),
            spare=-page.imagelength % height * width * interleaved * dtype.itemsize,
        )


def _fill(nodata: str | None, dtype: np.dtype) -> Any:
    """What a tile that is left out holds. None if the type has no such value."""
    value = float(nodata or 0)
    with np.errstate(all="ignore"):
        stored = np.float64(value).astype(dtype)
    return stored if (stored == value and abs(value) < 2**53) or np.isnan(stored) else None


def read_band(tiles: Indexed, band: int, rows: range, columns: range, out: np.ndarray, reading: Reading) -> None:
    """Of interleaved bands, the others that the run needs are put by, so that a tile is decoded once."""
    if tiles.chunk[3] == 1:
        tiles.read(window(tiles, band, rows, columns), out[None, ..., None], reading)
    elif (kept := reading.take((tiles, band, rows, columns))) is not None:
        out[...] = kept
    else:
        bands = sorted({band, *reading.bands[tiles.file]})
        planes = np.empty((len(bands), *out.shape), tiles.dtype)
        region = range(1), rows, columns, positions(bands)
        chunked.read(tiles, region, planes.transpose(1, 2, 0)[None], reading, shared_axes=3)
        for other, plane in zip(bands, planes, strict=True):
            if other == band:
                out[...] = plane
            else:  # as a copy, so that each is freed by itself
                reading.keep((tiles, other, rows, columns), plane.copy())


def window(tiles: Indexed, band: int, rows: range, columns: range) -> Region:
    plane, sample = divmod(band, tiles.chunk[3])
    return range(plane, plane + 1), rows, columns, range(sample, sample + 1)
