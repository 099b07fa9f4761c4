"""GeoTIFF files."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
import rasterio
from pyproj import CRS
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from lineo.sources.files import File
from lineo.sources.layer import Layer, Packing
from lineo.sources.reading import Reading
from lineo.sources.tiles import Tiles, plain_tiles
from lineo_processes.cubes.dimension import Dimension, regular_axis

# Pixels are read without the georeference, which takes longer to parse than they do.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")


def layers(file: File) -> list[Layer]:
    with rasterio.open(file.path, driver="GTiff") as dataset:
        transform = dataset.transform
        if transform.b or transform.d or transform.is_identity:
            raise ValueError("it has no georeference, or a rotated one")
        if any(name.startswith("complex") for name in dataset.dtypes):
            raise ValueError("it holds complex numbers")
        wkt = dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else None
        rows, columns = dataset.block_shapes[0]
        y = _axis("y", transform.f, transform.e, dataset.height, rows, wkt)
        x = _axis("x", transform.c, transform.a, dataset.width, columns, wkt)
        tiles = plain_tiles(file.path)
        return [_layer(file, dataset, band, y, x, tiles) for band in range(dataset.count)]


def _layer(
    file: File, dataset: rasterio.DatasetReader, band: int, y: Dimension, x: Dimension, tiles: Tiles | None
) -> Layer:
    nodata = dataset.nodatavals[band]
    packing = Packing(
        np.dtype(dataset.dtypes[band]),
        () if nodata is None or np.isnan(nodata) else (nodata,),
        dataset.scales[band],
        dataset.offsets[band],
    )
    read = partial(_read, file.path, band, tiles)
    if MaskFlags.per_dataset in dataset.mask_flag_enums[band]:
        packing, read = replace(packing, masked=True), partial(_read_masked, file.path, band)
    name = dataset.descriptions[band] or dataset.tags(band + 1).get("DESCRIPTION")
    return Layer(file, name, None, y, x, packing, read)


@lru_cache(maxsize=1024)
def _axis(axis: str, edge: float, step: float, count: int, chunk: int, wkt: str | None) -> Dimension:
    """Cached, so that the files of one grid share their dimensions."""
    return replace(regular_axis(axis, edge, step, count, _crs(wkt) if wkt else None), chunk=chunk)


_crs = cache(CRS.from_wkt)


def _read(
    path: Path,
    band: int,
    tiles: Tiles | None,
    steps: Sequence[int],
    rows: range,
    columns: range,
    out: np.ndarray,
    reading: Reading,
) -> None:
    if tiles and reading.direct:
        tiles.read(band, rows, columns, out[0], reading)
        return
    with (
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
        rasterio.open(path, driver="GTiff", GEOREF_SOURCES="NONE") as dataset,
    ):
        dataset.read(band + 1, window=_window(rows, columns), out=out[0])


def _read_masked(
    path: Path,
    band: int,
    steps: Sequence[int],
    rows: range,
    columns: range,
    out: np.ndarray,
    reading: Reading,
) -> None:
    with rasterio.open(path, driver="GTiff") as dataset:
        out[0] = dataset.read(band + 1, window=_window(rows, columns))
        out[0][dataset.read_masks(band + 1, window=_window(rows, columns)) == 0] = np.nan


def _window(rows: range, columns: range) -> Window:
    return Window(columns.start, rows.start, len(columns), len(rows))
