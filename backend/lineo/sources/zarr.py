"""Opens Zarr stores."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lineo.lazy import xr
from lineo.sources import cf
from lineo.sources.datasets import UNDECODED, Stored
from lineo.sources.files import File
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote

METADATA = ("zarr.json", ".zgroup", ".zmetadata", ".zarray", ".zattrs")

warnings.filterwarnings("ignore", "Object at .* is not recognized as a component of a Zarr hierarchy")


def _group(file: File | Remote, reading: Reading) -> Any:
    import zarr  # which takes a while

    from lineo.sources.zarr_store import Files

    def open_group() -> Any:
        store = Files(file, reading)
        # Consolidated metadata goes stale when a store grows, so it serves only where nothing else can.
        return zarr.open_group(store, mode="r", use_consolidated=not store.supports_listing)

    return reading.kept((file, "group", None), open_group)


@contextmanager
def opened(file: File | Remote, reading: Reading) -> Iterator[xr.Dataset]:
    def open_dataset() -> xr.Dataset:
        dataset = xr.open_dataset(xr.backends.ZarrStore(_group(file, reading), mode="r"), **UNDECODED)
        if isinstance(file, File):  # the catalog remembers its labels, but their chunks are inputs too
            for name, each in cf.variables(dataset).items():
                if each.ndim == 1 and (name in each.dims or cf.role(name, each)):
                    each.load()
        return dataset

    yield reading.kept(file, open_dataset)


def located(file: File | Remote, name: str, reading: Reading) -> Stored | None:
    def find() -> Stored | None:
        from lineo.sources.zarr_chunks import plain_chunks

        with opened(file, reading):  # which notes the metadata and the coordinates as read
            return plain_chunks(_group(file, reading)[name], file, reading)

    return reading.kept((file, name), find)
