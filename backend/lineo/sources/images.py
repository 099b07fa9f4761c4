"""GeoTIFF and JPEG 2000 files."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from pyproj import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from lineo.sources import gdal
from lineo.sources.files import File, Span, Unsuitable
from lineo.sources.indexed import Indexed
from lineo.sources.integrity import check_blocks, check_whole
from lineo.sources.layer import Layer, Packing
from lineo.sources.reading import Reading
from lineo.sources.recent import LAYOUTS
from lineo.sources.remote import Remote
from lineo.sources.sizes import MOST_BANDS, check_axis
from lineo.sources.tiles import plain_tiles, read_band, window
from lineo_processes.cubes.dimension import Dimension, regular_axis

# Pixels are read without the georeference, which takes longer to parse than they do.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")

# The endings of the files beside an image that GDAL takes its georeference, no-data or mask from.
COMPANIONS = (".aux.xml", ".msk", ".tfw", ".tifw", ".j2w", ".wld")
_TAGS = {"BOA_ADD_OFFSET", "RADIO_ADD_OFFSET", "PROCESSING_BASELINE"}


def layers(driver: str, file: File | Remote, companions: tuple[File, ...], reading: Reading) -> list[Layer]:
    with gdal.image(file, driver, companions) as dataset:
        transform = dataset.transform
        if transform.is_identity and driver == "GTiff":
            check_whole(file)  # it may have had a georeference
        _check_suitable(dataset)
        wkt = dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else None
        rows, columns = dataset.block_shapes[0]
        y = axis("y", transform.f, transform.e, dataset.height, rows, wkt)
        x = axis("x", transform.c, transform.a, dataset.width, columns, wkt)
        found, shared = [], dataset.tags()
        fields = ("mask_flag_enums", "dtypes", "nodatavals", "scales", "offsets", "descriptions")
        by_band = zip(*attrgetter(*fields)(dataset), strict=True)  # once, as each is made anew when asked for
        for band, (flags, dtype, nodata, scale, offset, description) in enumerate(by_band):
            masked, own = MaskFlags.per_dataset in flags, dataset.tags(band + 1)
            packing = _packing(dtype, _nodata(nodata, dtype), scale, offset, masked)
            name = description or own.get("DESCRIPTION")
            tags = tuple((key, text) for key, text in (shared | own).items() if key in _TAGS)
            read = Image(file, driver, band, masked, companions if masked else ())
            found.append(Layer(file, name, None, y, x, packing, read, companions, tags))
    if isinstance(file, Remote):  # headers are fetched many at a time, and this may take more of one
        read.tiles(reading)
    return found


def _check_suitable(dataset: Any) -> None:
    transform = dataset.transform
    if transform.is_identity:
        lack = "only ground control points" if dataset.gcps[0] else "no georeference"
        raise Unsuitable(f"it has {lack}. Put it on a map grid first")
    if max(abs(transform.b) * dataset.height, abs(transform.d) * dataset.width) > abs(transform.a) / 1000:
        raise Unsuitable("its grid is rotated. Turn it north up first, as gdalwarp does")
    check_axis(transform.c, transform.a, dataset.width)
    check_axis(transform.f, transform.e, dataset.height)
    if dataset.count > MOST_BANDS:
        raise Unsuitable(f"it has more than {MOST_BANDS:,} bands")
    if any(name.startswith("complex") for name in dataset.dtypes):
        raise Unsuitable("it holds complex numbers")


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
    companions: tuple[File, ...] = ()  # that its mask may come from
    overview: Overview | None = None  # which is read in place of the image

    def __call__(
        self, steps: Sequence[int], rows: range, columns: range, out: np.ndarray, reading: Reading
    ) -> None:
        if tiles := self.tiles(reading):
            read_band(tiles, self.band, rows, columns, out[0], reading)
            return
        self._check(rows, columns, reading)
        place = Window(columns.start, rows.start, len(columns), len(rows))
        options: dict[str, Any] = {} if self.masked else {"GEOREF_SOURCES": "NONE"}
        options |= {"overview_level": self.overview.level} if self.overview else {}
        with gdal.image(self.file, self.driver, self.companions, **options) as dataset:
            if self.masked or not out.flags.c_contiguous:
                out[0] = dataset.read(self.band + 1, window=place)
            else:
                dataset.read(self.band + 1, window=place, out=out[0])
            if self.masked:
                out[0][dataset.read_masks(self.band + 1, window=place) == 0] = np.nan

    def _check(self, rows: range, columns: range, reading: Reading) -> None:
        masks = [each for each in self.companions if each.path.suffix.lower() == ".msk"]
        for tiff in [self.file] * (self.driver == "GTiff") + masks:
            check_blocks(
                tiff, self.overview.shape if self.overview else None, self.band, rows, columns, reading
            )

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
    with gdal.image(image.file, image.driver, GEOREF_SOURCES="NONE") as dataset:
        return dataset.overviews(1)


def overview(image: Image, level: int) -> Overview:
    with gdal.image(image.file, image.driver, GEOREF_SOURCES="NONE", overview_level=level) as dataset:
        return Overview(level, dataset.shape, dataset.block_shapes[0])
