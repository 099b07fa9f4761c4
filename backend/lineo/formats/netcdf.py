"""NetCDF-4. The netCDF library defines the bands, and HDF5 then takes their chunks ready made."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from lineo.formats import cf
from lineo.formats.encoding import byte_planes
from lineo.formats.format import Format, with_ending
from lineo.lazy import netCDF4
from lineo.record import Written
from lineo.sources.netcdf import LOCK
from lineo_processes.cubes.cube import Cube


def _write(cube: Cube, values: np.ndarray, stem: Path, options: dict[str, Any]) -> list[Written]:
    import h5py  # slow to import, and other formats do without

    frame, variables = cf.dataset(cube, values, options, assumed=netCDF4.default_fillvals)
    path = with_ending(stem, ".nc")
    with LOCK:
        frame.to_netcdf(path, engine="netcdf4")
        with netCDF4.Dataset(path, "a") as dataset:
            for name, variable in variables.items():
                _define(dataset, name, variable)
        with h5py.File(path, "r+") as file:
            for name, variable in variables.items():
                _fill(file[name], variable)
    return [Written(path, cube.dimensions, {name: each.encoding for name, each in variables.items()})]


def _define(dataset: netCDF4.Dataset, name: str, variable: cf.Variable) -> None:
    dataset.createVariable(
        name,
        variable.encoding.dtype,
        variable.dimensions,
        compression="zlib",
        complevel=1,
        shuffle=True,
        chunksizes=variable.chunk or None,
        fill_value=variable.encoding.nodata,
    ).setncatts(variable.attributes)


def _fill(target: Any, variable: cf.Variable) -> None:
    if variable.dimensions:
        for start, data in variable.chunks(_shuffle_and_deflate):
            target.id.write_direct_chunk(start, data)
    else:  # one value is not stored in chunks
        [(_, target[()])] = variable.chunks(np.asarray)


def _shuffle_and_deflate(chunk: np.ndarray) -> Any:
    """HDF5's two filters. The first puts all first bytes together, then all second bytes, and so on."""
    shuffled = np.empty((chunk.itemsize, *chunk.shape), np.uint8)
    byte_planes(chunk, shuffled)
    return imagecodecs.deflate_encode(shuffled.ravel(), level=1)  # type: ignore[arg-type]


NETCDF = Format(
    "netCDF",
    "NetCDF",
    "application/x-netcdf",
    ("raster", "vector"),
    _write,
    cf.objection,
    options=cf.OPTIONS,
    aliases=("NetCDF4", "NC", "NC4"),
)
