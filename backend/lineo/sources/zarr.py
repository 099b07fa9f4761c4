"""Opens Zarr stores."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lineo.lazy import xr
from lineo.sources import cf
from lineo.sources.datasets import UNDECODED
from lineo.sources.files import File
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote

METADATA = ("zarr.json", ".zgroup", ".zmetadata", ".zarray", ".zattrs")

warnings.filterwarnings("ignore", "Object at .* is not recognized as a component of a Zarr hierarchy")


@contextmanager
def opened(file: File | Remote, reading: Reading) -> Iterator[xr.Dataset]:
    from lineo.sources.zarr_store import Files  # the library takes a while to import

    def open_store() -> xr.Dataset:
        store: Any = Files(file, reading)
        # Consolidated metadata goes stale when a store grows, so it serves only where nothing else can.
        dataset = xr.open_dataset(store, engine="zarr", consolidated=not store.supports_listing, **UNDECODED)
        if isinstance(file, File):  # the catalog remembers its labels, but their chunks are inputs too
            for name, each in cf.variables(dataset).items():
                if each.ndim == 1 and (name in each.dims or cf.role(name, each)):
                    each.load()
        return dataset

    yield reading.kept(file, open_store)
