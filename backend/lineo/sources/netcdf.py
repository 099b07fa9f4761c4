"""NetCDF files that follow the CF conventions."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cftime
import netCDF4
import numpy as np
from pyproj import CRS

from lineo.sources.files import File
from lineo.sources.layer import Layer, Packing
from lineo.sources.reading import Reading
from lineo_processes.cubes.dimension import PIXEL_TOLERANCE, Dimension, regular_axis
from lineo_processes.cubes.instant import STANDARD_CALENDAR, Instant
from lineo_processes.extents import LON_LAT

LOCK = threading.RLock()  # the NetCDF library is not thread-safe
_MOST_OPEN = 16

# The names, standard names and units by which an axis is known.
_DEGREES = {
    "x": {"lon", "longitude", "degrees_east", "degree_east"},
    "y": {"lat", "latitude", "degrees_north", "degree_north"},
}
_SIGNS = {
    "x": {"x", "projection_x_coordinate", "grid_longitude", "easting", *_DEGREES["x"]},
    "y": {"y", "projection_y_coordinate", "grid_latitude", "northing", *_DEGREES["y"]},
}


def layers(file: File) -> list[Layer]:
    with LOCK, _open(file.path) as dataset:
        coordinates = {name: each for name, each in dataset.variables.items() if each.dimensions == (name,)}
        roles = {name: role for name, each in coordinates.items() if (role := _role(each))}
        helpers = {
            name
            for each in dataset.variables.values()
            for name in str(getattr(each, "coordinates", "")).split()
        }
        dimensions: dict[tuple[str, object], Dimension] = {}
        found = [
            _layer(file, variable, roles, dimensions)
            for name, variable in dataset.variables.items()
            if name not in helpers and _is_raster(variable, roles)
        ]
    if not found:
        raise ValueError("no variable lies on a grid of x and y, or of x, y and time")
    return found


def _open(path: Path) -> netCDF4.Dataset:
    dataset = netCDF4.Dataset(path)
    dataset.set_auto_maskandscale(False)
    return dataset


def _signs(variable: netCDF4.Variable) -> set[str]:
    return {str(getattr(variable, key, "")).lower() for key in ("name", "axis", "standard_name", "units")}


def _role(variable: netCDF4.Variable) -> str | None:
    if " since " in str(getattr(variable, "units", "")):
        return "t"
    return next((role for role in "xy" if _signs(variable) & _SIGNS[role]), None)


def _is_raster(variable: netCDF4.Variable, roles: dict[str, str]) -> bool:
    sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
    return (
        sorted(roles[name] for name in sizes if name in roles) in (["x", "y"], ["t", "x", "y"])
        and all(size == 1 for name, size in sizes.items() if name not in roles)
        and variable.size > 0
        and np.dtype(variable.dtype).kind in "iuf"
    )


def _layer(
    file: File, variable: netCDF4.Variable, roles: dict[str, str], shared: dict[tuple[str, object], Dimension]
) -> Layer:
    dataset, chunking = variable.group(), variable.chunking()
    names = {roles[name]: name for name in variable.dimensions if name in roles}
    chunks = dict(zip(variable.dimensions, chunking, strict=True)) if isinstance(chunking, list) else {}
    mapping = str(getattr(variable, "grid_mapping", "")).split(":")[0]
    if (names["x"], mapping) not in shared:
        crs = _crs(dataset, mapping, dataset[names["x"]])
        shared[names["x"], mapping] = _spatial("x", dataset[names["x"]], crs)
    if (names["y"], mapping) not in shared:
        shared[names["y"], mapping] = _spatial("y", dataset[names["y"]], shared[names["x"], mapping].crs)
    if "t" in names and (names["t"], mapping) not in shared:
        shared[names["t"], mapping] = _temporal(dataset[names["t"]])
    own = {role: replace(shared[name, mapping], chunk=chunks.get(name, 1)) for role, name in names.items()}
    read = partial(_read, file.path, variable.name, tuple(roles.get(name) for name in variable.dimensions))
    return Layer(file, variable.name, own.get("t"), own["y"], own["x"], _packing(variable), read)


def _crs(dataset: netCDF4.Dataset, mapping: str, x: netCDF4.Variable) -> CRS | None:
    # rioxarray often leaves a `spatial_ref` that no variable points to.
    name = next((name for name in (mapping, "spatial_ref", "crs") if name in dataset.variables), None)
    attributes = vars(dataset[name]) if name else {}
    if attributes.keys() & {"crs_wkt", "spatial_ref", "grid_mapping_name"}:
        return CRS.from_cf(attributes)
    return LON_LAT if _signs(x) & _DEGREES["x"] else None


def _spatial(axis: str, variable: netCDF4.Variable, crs: CRS | None) -> Dimension:
    """From the coordinates alone: a `GeoTransform` attribute goes stale when a file is cropped."""
    stored = variable[:]
    centres = _packing(variable).unpack(stored).astype(np.float64)
    if getattr(variable, "units", None) == "km" and crs and crs.is_projected:
        centres *= 1000 / crs.axis_info[0].unit_conversion_factor
    steps = np.diff(centres)
    if not (np.isfinite(centres).all() and ((steps > 0).all() or (steps < 0).all())):
        raise ValueError(f"the coordinates of '{variable.name}' neither rise nor fall throughout")
    if len(steps):
        step = float(centres[-1] - centres[0]) / len(steps)
        even = regular_axis(axis, float(centres[0]) - step / 2, step, len(centres), crs)
        rounding = 2 * float(np.spacing(np.abs(stored).max())) if stored.dtype.kind == "f" else 0
        if np.abs(even.coordinates - centres).max() <= max(rounding, abs(step) * PIXEL_TOLERANCE):
            return replace(even, labels=tuple(centres.tolist()))
    return Dimension(axis, "spatial", tuple(centres.tolist()), axis=axis, crs=crs)


def _temporal(variable: netCDF4.Variable) -> Dimension:
    calendar = str(getattr(variable, "calendar", "standard")).lower()
    # cftime stops at microseconds, and xarray writes nanoseconds when it needs to.
    units, numbers = str(variable.units), variable[:]
    if units.startswith("nanoseconds"):
        units, numbers = units.replace("nano", "micro", 1), numbers // 1000
    moments = cftime.num2date(numbers, units, calendar)
    calendar = STANDARD_CALENDAR if moments[0].calendar == "standard" else moments[0].calendar
    return Dimension("t", "temporal", tuple(map(Instant.of, moments)), calendar=calendar)


def _packing(variable: netCDF4.Variable) -> Packing:
    attributes = vars(variable)
    on_disk = stored = np.dtype(variable.dtype).newbyteorder("=")
    if on_disk.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true":
        stored = np.dtype(f"u{on_disk.itemsize}")
    declared = [np.ravel(attributes[key]) for key in ("_FillValue", "missing_value") if key in attributes]
    nodata = [value for values in declared for value in values.astype(on_disk).view(stored).tolist()]
    factors = [np.ravel(attributes[key])[0] for key in ("scale_factor", "add_offset") if key in attributes]
    return Packing(
        stored,
        tuple(dict.fromkeys(value for value in nodata if not np.isnan(value))),
        float(np.ravel(attributes.get("scale_factor", 1))[0]),
        float(np.ravel(attributes.get("add_offset", 0))[0]),
        np.result_type(np.float32, *factors),  # CF: unpacked values have the type of these attributes
    )


def _read(
    path: Path,
    name: str,
    roles: tuple[str | None, ...],
    steps: Sequence[int],
    rows: range,
    columns: range,
    out: np.ndarray,
    reading: Reading,
) -> None:
    consecutive = (np.diff(steps) == 1).all()
    index = {
        "t": slice(steps[0], steps[-1] + 1) if consecutive else list(steps),
        "y": slice(rows.start, rows.stop),
        "x": slice(columns.start, columns.stop),
        None: 0,
    }
    with LOCK:
        values = _handle(path, reading)[name][tuple(index[role] for role in roles)]
    present = [role for role in roles if role]
    out[...] = values.transpose([present.index(role) for role in "tyx" if role in present])


def _handle(path: Path, reading: Reading) -> netCDF4.Dataset:
    """Files stay open during a run, for the sake of the library's chunk cache."""
    if not reading.handles:
        reading.callback(_close, reading, 0)
    if path not in reading.handles:
        _close(reading, _MOST_OPEN - 1)
        reading.handles[path] = _open(path)
    return reading.handles[path]


def _close(reading: Reading, keep: int) -> None:
    with LOCK:
        while len(reading.handles) > keep:
            reading.handles.pop(next(iter(reading.handles))).close()
