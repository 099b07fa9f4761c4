"""Opens NetCDF files."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lineo.lazy import xr
from lineo.sources.datasets import UNDECODED
from lineo.sources.files import File
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote

LOCK = threading.RLock()  # the NetCDF library is not thread-safe
_MOST_OPEN = 16


@contextmanager
def opened(file: File | Remote, reading: Reading) -> Iterator[xr.Dataset]:
    """Files stay open during a run, for the sake of the library's chunk cache."""
    with LOCK:
        if file not in reading.handles:
            if not reading.handles:
                reading.callback(_close, reading, 0)
            _close(reading, _MOST_OPEN - 1)
            reading.handles[file] = _open(file, reading)
        yield reading.handles[file]


def _open(file: File | Remote, reading: Reading) -> xr.Dataset:
    with file.stream() as stream:
        classic = stream.read(3) == b"CDF"
    if isinstance(file, Remote) and not classic:
        return _open_in_parts(file, reading)
    dataset = xr.open_dataset(
        file.path if isinstance(file, File) else file.download(), engine="netcdf4", **UNDECODED
    )
    # The library would make up zeros for the missing end.
    if classic and file.size < _least_header(dataset) + dataset.nbytes:
        dataset.close()
        raise ValueError("it is cut short")
    return dataset


def _least_header(dataset: xr.Dataset) -> int:
    """The bytes before the values of a NetCDF 3 file, by its specification. Newer kinds need a few more."""

    def counted(value: Any) -> int:
        size = len(value) if isinstance(value, str) else np.asarray(value).nbytes
        return 4 + size + -size % 4

    def listed(attributes: dict[Any, Any]) -> int:
        return 8 + sum(counted(key) + 4 + counted(value) for key, value in attributes.items())

    dimensions = sum(counted(name) + 4 for name in dataset.dims)
    variables = sum(
        counted(name) + 16 + 4 * each.ndim + listed(each.attrs) for name, each in dataset.variables.items()
    )
    return 24 + dimensions + listed(dataset.attrs) + variables


def _open_in_parts(file: Remote, reading: Reading) -> xr.Dataset:
    import h5netcdf
    import h5py

    # h5netcdf leaves a file open if it fails, and HDF5 then crashes as Python ends.
    hdf5 = reading.enter_context(h5py.File(file.stream()))
    group = h5netcdf.File(hdf5, phony_dims="sort", decode_vlen_strings=True)
    return xr.open_dataset(xr.backends.H5NetCDFStore(group, mode="r"), **UNDECODED)


def _close(reading: Reading, keep: int) -> None:
    with LOCK:
        while len(reading.handles) > keep:
            reading.handles.pop(next(iter(reading.handles))).close()
