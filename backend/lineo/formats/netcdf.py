"""NetCDF by the CF conventions, with one variable for each band."""

import re
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from lineo import __version__
from lineo.formats.encoding import encode, settle
from lineo.formats.format import Format, with_ending
from lineo.formats.labelled import data_array, is_dated
from lineo.record import Written
from lineo.sources.netcdf import LOCK
from lineo_processes.cubes.cube import Cube, Encoding
from lineo_processes.errors import listing

_NAME = re.compile(r"\w([^/\x00-\x1f\x7f]{0,60}[^/\s\x00-\x1f\x7f])?")  # what the format allows
_CHUNK = 512


def _objection(data: Any) -> str | None:
    if not isinstance(data, Cube):
        return "it is not a data cube. Use JSON."
    if odd := [name for name in data.names if not _NAME.fullmatch(name) or name == "crs"]:
        return f"the format does not allow the dimension name {listing(odd)}. Use rename_dimension."
    return None


def _write(cube: Cube, values: np.ndarray, stem: Path, options: dict[str, Any]) -> list[Written]:
    array, bands = data_array(cube, values), cube.bands
    layers = (
        {"var": array}
        if bands is None
        else {
            str(label): array.isel({bands.name: position}, drop=True)
            for position, label in enumerate(bands.labels)
        }
    )
    dataset = xr.Dataset(attrs={"Conventions": "CF-1.9", "source": f"Lineo {__version__}"})
    encodings: dict[str, Encoding] = {}
    for position, (label, layer) in enumerate(layers.items()):
        name = _variable_name(label, taken={*cube.names, *encodings, "crs"})
        hint = cube.encoding(None if bands is None else position)
        encodings[name] = settle(layer.data, hint)
        attributes = {"long_name": label} | ({"units": hint.units} if hint.units else {})
        dataset[name] = _variable(layer, encodings[name], cube).assign_attrs(attributes)
    _georeference(dataset, cube, list(encodings))
    path = with_ending(stem, ".nc")
    with LOCK, dask.config.set(scheduler="synchronous"):
        dataset.to_netcdf(path, engine="netcdf4")
    return [Written(path, cube.dimensions, encodings)]


def _variable_name(label: str, taken: set[str]) -> str:
    name = label if _NAME.fullmatch(label) else re.sub(r"\W", "_", label[:60]) or "var"
    while name in taken:
        name += "_"
    return name


def _variable(layer: xr.DataArray, encoding: Encoding, cube: Cube) -> xr.DataArray:
    if layer.size > 2**24:  # streamed, since it may be larger than memory
        chunks = [_CHUNK if cube[str(name)].axis == "y" else "auto" for name in layer.dims]
        stored = dask.array.from_array(layer.data, chunks, name=False).map_blocks(
            encode, encoding, dtype=encoding.dtype
        )
    else:
        stored = encode(np.asarray(layer.data), encoding)
    variable = layer.copy(data=stored)
    variable.encoding = {
        "_FillValue": None if encoding.nodata is None else encoding.dtype.type(encoding.nodata)
    }
    if cube.is_raster:
        sizes = [min(size, _CHUNK) if cube[str(name)].axis else 1 for name, size in layer.sizes.items()]
        # A small grid with many dates would otherwise be thousands of tiny chunks.
        sizes[0] = min(layer.shape[0], sizes[0] * max(2**14 // int(np.prod(sizes)), 1))
        variable.encoding |= {"zlib": True, "complevel": 1, "chunksizes": tuple(sizes)}
    return variable


def _georeference(dataset: xr.Dataset, cube: Cube, variables: list[str]) -> None:
    crs = next((dimension.crs for dimension in cube.dimensions if dimension.crs), None)
    described = {each.get("axis"): each for each in crs.cs_to_cf()} if crs else {}
    for dimension in cube.dimensions:
        if dimension.axis:
            axis = dimension.axis.upper()
            dataset[dimension.name].attrs = described.get(axis, {"axis": axis})
            dataset[dimension.name].encoding = {"_FillValue": None}
        elif is_dated(dimension):
            dataset[dimension.name].attrs = {"standard_name": "time", "axis": "T"}
    if crs is None:
        return
    mapping = crs.to_cf() | {"spatial_ref": crs.to_wkt()}
    if cube.is_raster and (y := cube.grid[0]).step and (x := cube.grid[1]).step:
        corner = x.labels[0] - x.step / 2, x.step, 0, y.labels[0] - y.step / 2, 0, y.step
        mapping["GeoTransform"] = " ".join(map(str, corner))  # all that readers have if a side is one pixel
    dataset["crs"] = xr.DataArray(np.int32(0), attrs=mapping)
    for name in variables:
        dataset[name].attrs["grid_mapping"] = "crs"


NETCDF = Format("netCDF", "NetCDF", "application/x-netcdf", ("raster",), _objection, _write)
