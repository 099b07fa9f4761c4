"""GeoTIFF and JPEG 2000 files."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import rasterio
from pyproj import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from lineo.sources.files import File, Span, Unsuitable
from lineo.sources.indexed import Indexed
from lineo.sources.layer import Layer, Packing
from lineo.sources.reading import Reading
from lineo.sources.recent import LAYOUTS
from lineo.sources.remote import Remote
from lineo.sources.tiles import plain_tiles, read_band, window
from lineo_processes.cubes.dimension import Dimension, regular_axis

# Pixels are read without the georeference, which takes longer to parse than they do.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
logging.getLogger("rasterio").setLevel(logging.ERROR)  # GDAL remarks on tags that make no difference

# The endings of the files beside an image that GDAL takes its georeference, no-data or mask from.
COMPANIONS = (".aux.xml", ".msk", ".tfw", ".tifw", ".j2w", ".wld")
_TAGS = {"BOA_ADD_OFFSET", "RADIO_ADD_OFFSET", "PROCESSING_BASELINE"}


def layers(driver: str, file: File | Remote, companions: tuple[File, ...], reading: Reading) -> list[Layer]:
    with _open(file, driver, beside=bool(companions)) as dataset:
        transform = dataset.transform
        if transform.is_identity:
            lack = "only ground control points" if dataset.gcps[0] else "no georeference"
            raise Unsuitable(f"it has {lack}. Put it on a map grid first")
        if max(abs(transform.b) * dataset.height, abs(transform.d) * dataset.width) > abs(transform.a) / 1000:
            raise Unsuitable("its grid is rotated. Turn it north up first, as gdalwarp does")
        if any(name.startswith("complex") for name in dataset.dtypes):
            raise Unsuitable("it holds complex numbers")
        wkt = dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else None
        rows, columns = dataset.block_shapes[0]
        y = axis("y", transform.f, transform.e, dataset.height, rows, wkt)
        x = axis("x", transform.c, transform.a, dataset.width, columns, wkt)
        found, shared = [], dataset.tags()
        for band, flags in enumerate(dataset.mask_flag_enums):
            masked, nodata = MaskFlags.per_dataset in flags, dataset.nodatavals[band]
            known = _nodata(nodata, dataset.dtypes[band])
            packing = _packing(
                dataset.dtypes[band], known, dataset.scales[band], dataset.offsets[band], masked
            )
            own = dataset.tags(band + 1)
            name = dataset.descriptions[band] or own.get("DESCRIPTION")
            tags = tuple((key, text) for key, text in (shared | own).items() if key in _TAGS)
            read = Image(file, driver, band, masked)
            found.append(Layer(file, name, None, y, x, packing, read, companions, tags))
    if isinstance(file, Remote):  # headers are fetched many at a time, and this may take more of one
        read.tiles(reading)
    return found


def _nodata(value: float | None, dtype: str) -> tuple[float, ...]:
    if value is None or np.isnan(value):
        return ()
    # Programs mean the last float32, and write it with too few digits.
    if dtype == "float32" and 3.39e38 < abs(value) < np.inf:
        return value, float(np.copysign(np.finfo(np.float32).max, value))
    return (value,)


@lru_cache(maxsize=1024)
def _packing(dtype: str, nodata: tuple[float, ...], scale: float, offset: float, masked: bool) -> Packing:
    return Packing(np.dtype(dtype), nodata, scale, offset, masked=masked)


@lru_cache(maxsize=4096)
def axis(name: str, edge: float, step: float, count: int, chunk: int, crs: str | None) -> Dimension:
    """Cached, so that the files of one grid share their dimensions."""
    return replace(regular_axis(name, edge, step, count, _crs(crs) if crs else None), chunk=chunk)


_crs = cache(CRS.from_user_input)


@contextmanager
def _open(file: File | Remote, driver: str, beside: bool, **options: Any) -> Iterator[rasterio.DatasetReader]:
    """The driver is named, since a file in another of GDAL's formats could point to any file or URL."""

    def opener(path: str, mode: str = "rb") -> BinaryIO:
        if path != "image":
            raise FileNotFoundError(path)
        return file.stream()

    # Listing a folder of thousands for each of its files is slow. JPEG 2000's own threads lose errors.
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE" if beside else "EMPTY_DIR", GDAL_NUM_THREADS=1):
        place = {"fp": file.path} if isinstance(file, File) else {"fp": "image", "opener": opener}
        with rasterio.open(**place, driver=driver, **options) as dataset:
            yield dataset


class Overview(NamedTuple):
    level: int
    shape: tuple[int, int]
    chunk: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Image:
    """The reader of one band."""

    file: File | Remote
    driver: str
    band: int
    masked: bool
    overview: Overview | None = None  # which is read in place of the image

    def __call__(
        self, steps: Sequence[int], rows: range, columns: range, out: np.ndarray, reading: Reading
    ) -> None:
        if tiles := self.tiles(reading):
            read_band(tiles, self.band, rows, columns, out[0], reading)
            return
        place = Window(columns.start, rows.start, len(columns), len(rows))
        options: dict[str, Any] = {} if self.masked else {"GEOREF_SOURCES": "NONE"}
        options |= {"overview_level": self.overview.level} if self.overview else {}
        with _open(self.file, self.driver, self.masked and isinstance(self.file, File), **options) as dataset:
            if self.masked or not out.flags.c_contiguous:
                out[0] = dataset.read(self.band + 1, window=place)
            else:
                dataset.read(self.band + 1, window=place, out=out[0])
            if self.masked:
                out[0][dataset.read_masks(self.band + 1, window=place) == 0] = np.nan

    def spans(self, rows: range, columns: range, reading: Reading) -> list[Span]:
        """The bytes that reading a window takes, if that is known."""
        tiles = self.tiles(reading)
        return tiles.spans_under(window(tiles, self.band, rows, columns)) if tiles else []

    def tiles(self, reading: Reading) -> Indexed | None:
        if self.driver != "GTiff" or self.masked or not reading.direct:
            return None
        kept = LAYOUTS.get if isinstance(self.file, File) else reading.kept
        shape = self.overview.shape if self.overview else None
        return kept((self.file, shape), partial(plain_tiles, self.file, shape))


def overview_factors(image: Image) -> list[int]:
    """By level. Only those inside the file count."""
    with _open(image.file, image.driver, False, GEOREF_SOURCES="NONE") as dataset:
        return [] if dataset.tags(ns="OVERVIEWS") else dataset.overviews(1)  # that tag may name any file


def overview(image: Image, level: int) -> Overview:
    with _open(image.file, image.driver, False, GEOREF_SOURCES="NONE", overview_level=level) as dataset:
        return Overview(level, dataset.shape, dataset.block_shapes[0])
