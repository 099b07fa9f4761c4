"""Zarr in a zip, since an asset is one file. It is version 2, which more readers know than version 3."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from lineo.formats import cf
from lineo.formats.format import Format, with_ending
from lineo.lazy import xr
from lineo.record import Written
from lineo_processes.cubes.cube import Cube

_BLOSC: dict[str, Any] = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1}


def _write(cube: Cube, values: np.ndarray, stem: Path, options: dict[str, Any]) -> list[Written]:
    frame, variables = cf.dataset(cube, values, options)
    path = with_ending(stem, ".zarr.zip")
    with zipfile.ZipFile(path, "w") as archive:
        for key, data in sorted(_without_bands(frame, variables).items()):
            archive.writestr(_entry(key), data.to_bytes())
        for name, variable in variables.items():
            for start, data in variable.chunks(_compress):
                index = ".".join(str(at // size) for at, size in zip(start, variable.chunk, strict=True))
                archive.writestr(_entry(f"{name}/{index or 0}"), data)
    return [Written(path, cube.dimensions, {name: each.encoding for name, each in variables.items()})]


def _without_bands(frame: xr.Dataset, variables: dict[str, cf.Variable]) -> dict[str, Any]:
    """All but the bands' chunks. It is made in memory, because zarr rewrites keys and a zip cannot."""
    import zarr  # slow to import, and other formats do without

    entries: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(entries)
    frame.to_zarr(store, zarr_format=2, consolidated=False)
    for name, variable in variables.items():
        zarr.create_array(
            store,
            name=name,
            shape=variable.values.shape,
            chunks=variable.chunk,
            dtype=variable.encoding.dtype,
            fill_value=variable.encoding.nodata,
            compressors=_BLOSC,
            attributes=variable.attributes | {"_ARRAY_DIMENSIONS": variable.dimensions},
            zarr_format=2,
        )
    zarr.consolidate_metadata(store, zarr_format=2)
    return entries


def _compress(chunk: Any) -> Any:
    # Not as bytes: the shuffle needs the size of a value.
    return imagecodecs.blosc_encode(chunk.ravel(), 1, compressor="zstd", shuffle=1, numthreads=1)


def _entry(key: str) -> zipfile.ZipInfo:
    """With no date, so that the same result has the same checksum."""
    entry = zipfile.ZipInfo(key)
    entry.external_attr = 0o100644 << 16  # a file that all may read
    return entry


ZARR = Format(
    "Zarr",
    "Zarr in a zip",
    "application/zip",
    ("raster", "vector"),
    _write,
    cf.objection,
    options=cf.OPTIONS,
    aliases=("ZarrZip", "GeoZarr"),
)
