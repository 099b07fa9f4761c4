"""Opens NetCDF files."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import xarray as xr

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
    if classic and file.size < dataset.nbytes:
        dataset.close()
        raise ValueError("it is cut short")
    return dataset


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
