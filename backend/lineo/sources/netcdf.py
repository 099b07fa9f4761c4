"""Opens NetCDF files."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
            reading.handles[file] = _open(file)
        yield reading.handles[file]


def _open(file: File | Remote) -> xr.Dataset:
    with file.stream() as stream:
        signature = stream.read(4)
    classic = signature.startswith(b"CDF")
    if isinstance(file, Remote) and not classic:
        return xr.open_dataset(file.stream(), engine="h5netcdf", phony_dims="sort", **UNDECODED)
    path = file.path if isinstance(file, File) else file.download()
    dataset = xr.open_dataset(path, engine="netcdf4", **UNDECODED)
    # The library would make up zeros for the missing end.
    if classic and (file.size < dataset.nbytes or (signature != b"CDF\5" and not _is_whole(path))):
        dataset.close()
        raise ValueError("it is cut short")
    return dataset


def _is_whole(path: Path) -> bool:
    """SciPy maps each variable onto the file, and so finds one that reaches past its end."""
    from scipy.io import netcdf_file

    try:
        netcdf_file(path, mmap=True).close()
    except ValueError:
        return False
    return True


def _close(reading: Reading, keep: int) -> None:
    with LOCK:
        while len(reading.handles) > keep:
            reading.handles.pop(next(iter(reading.handles))).close()
