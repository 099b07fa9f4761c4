"""The CF conventions: what the attributes in NetCDF or Zarr say about axes and values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from lineo.lazy import netCDF4, xr
from lineo.sources.files import Unsuitable
from lineo.sources.layer import Packing
from lineo.sources.sizes import FARTHEST
from lineo.sources.times import is_temporal, temporal
from lineo_processes.cubes.dimension import Dimension, regular_axis
from lineo_processes.extents import LON_LAT

Variables = Mapping[str, "xr.Variable"]
Axes = tuple[Dimension | None, Dimension, Dimension]  # t, y and x

# The names, standard names and units by which an axis is known.
_LONGITUDE = {"lon", "longitude", "degrees_east", "degree_east", "degrees_e", "long"}
_SIGNS = {
    "x": {"x", "projection_x_coordinate", "grid_longitude", "easting", *_LONGITUDE},
    "y": {
        "y",
        "projection_y_coordinate",
        "grid_latitude",
        "northing",
        "lat",
        "latitude",
        "degrees_north",
        "degree_north",
        "degrees_n",
    },
}
_PACKING = (
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "nodata",  # as the Open Data Cube has it
    "valid_range",
    "valid_min",
    "valid_max",
)
# What tells apart files that give a variable the same name: CMIP's and CORDEX's attributes, and coordinates.
_RUN = ("source_id", "model_id", "driving_model_id", "experiment_id", "variant_label", "frequency")
_LEVELS = {"level", "pressure_level", "plev", "lev", "depth", "height", "number", "member", "realization"}
_NUMBER = re.compile(r"[-+]?\d+\.?\d*([eE][-+]?\d+)?")
_METRES = {"m": 1, "meter": 1, "metre": 1, "km": 1000, "kilometer": 1000, "kilometre": 1000}


def variables(dataset: xr.Dataset) -> Variables:
    return {str(name): variable for name, variable in dataset.variables.items()}


def role(name: str, variable: xr.Variable) -> str | None:
    """Which of t, y and x a coordinate variable is."""
    if is_temporal(name, variable):
        return "t"
    return next((axis for axis in "xy" if _signs(name, variable) & _SIGNS[axis]), None)


def _signs(name: str, variable: xr.Variable) -> set[str]:
    return {
        name.lower(),
        *(str(variable.attrs.get(key, "")).lower() for key in ("axis", "standard_name", "units")),
    }


def roles(found: Variables) -> dict[str, str]:
    """By dimension."""
    dimensions = {str(dimension) for variable in found.values() for dimension in variable.dims}
    return {each: str(role(name, found[name])) for each in dimensions if (name := _coordinate(found, each))}


def _coordinate(found: Variables, dimension: str) -> str | None:
    """The variable named after a dimension, or else the only axis along it, as in `lon(ncol)`."""
    along = [name for name, variable in found.items() if variable.dims == (dimension,)]
    axes = [name for name in along if role(name, found[name])]
    return dimension if dimension in axes else axes[0] if len(axes) == 1 else None


def measurements(dataset: xr.Dataset) -> Variables:
    """The numeric variables that are not coordinates or their bounds."""
    found = variables(dataset)
    auxiliary = {
        name
        for fields in (dataset.attrs, *(each.attrs | each.encoding for each in found.values()))
        for key in ("coordinates", "bounds", "climatology")
        for name in str(fields.get(key) or "").split()
    }
    return {
        name: variable
        for name, variable in found.items()
        if name not in auxiliary and variable.size and variable.dtype.kind in "biuf"
        if name.lower() not in ("lon", "lat", "longitude", "latitude")
    }


def variant(dataset: xr.Dataset, variable: xr.Variable) -> tuple[tuple[str, str], ...]:
    """The model run that a variable is from, and its level or member if the file has only one."""
    found = {key: str(dataset.attrs[key]) for key in _RUN if key in dataset.attrs}
    if "physics_version" in dataset.attrs:  # CMIP5 has no label
        found["variant_label"] = f"r{dataset.attrs.get('realization')}"
    coordinates = {*variable.dims, *str((variable.attrs | variable.encoding).get("coordinates")).split()}
    for name in sorted(_LEVELS & coordinates & dataset.variables.keys()):
        if dataset.variables[name].size == 1:
            found[name] = _label(dataset.variables[name].to_numpy().item())
    return tuple(found.items())


def _label(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def labels(coordinate: xr.Variable | None, size: int) -> list[str]:
    """Short and distinct names for the places along a dimension, if it has such."""
    names = [] if coordinate is None else texts(coordinate)
    if not names and coordinate is not None and coordinate.shape == (size,):
        names = list(map(_label, coordinate.to_numpy().tolist()))
    return names if len(set(names)) == size else []


def texts(variable: xr.Variable) -> list[str]:
    """The strings along its first dimension, if it holds text. NetCDF 3 has them letter by letter."""
    if variable.dtype.kind == "S" and variable.ndim <= 2:
        return [row.tobytes().rstrip(b"\0 ").decode(errors="replace") for row in variable.to_numpy()]
    return list(map(str, variable.to_numpy())) if variable.dtype.kind in "OUT" and variable.ndim == 1 else []


def axes(found: Variables, t: str | None, y: str, x: str, grid_mapping: str, stated_crs: str) -> Axes:
    """From the names of a variable's dimensions and of its grid mapping, and its attribute `crs`."""
    t, y, x = (t and _coordinate(found, t)), str(_coordinate(found, y)), str(_coordinate(found, x))
    # rioxarray often leaves a `spatial_ref` that no variable points to.
    candidates = (grid_mapping.split(":")[0], "spatial_ref", "crs")
    mapping: dict[str, Any] = next((found[name].attrs for name in candidates if name in found), {})
    crs = LON_LAT if _signs(x, found[x]) & _LONGITUDE else None
    if wkt := mapping.get("crs_wkt") or mapping.get("spatial_ref"):
        crs = _from_wkt(wkt)
    elif "grid_mapping_name" in mapping:
        crs = CRS.from_cf(mapping)
    elif crs is None and (code := mapping.get("epsg_code") or stated_crs):
        with suppress(CRSError):  # no convention says what it holds
            crs = _from_wkt(str(code))
    # One date, cut from a series, is left as a coordinate with no dimension.
    single = (name for name in ("valid_time", "time", "t") if name in found and not found[name].ndim)
    t = t or next((name for name in single if role(name, found[name]) == "t"), None)
    times = temporal(found[t]) if t else None
    return times, _spatial("y", y, found[y], crs, mapping), _spatial("x", x, found[x], crs, mapping)


_from_wkt = lru_cache(maxsize=64)(CRS.from_user_input)


def _spatial(
    axis: str, name: str, variable: xr.Variable, crs: CRS | None, mapping: dict[str, Any]
) -> Dimension:
    stored, unit = variable.to_numpy(), _unit(name, variable, crs, mapping)
    stored_as = packing(variable)
    centres = (stored.astype(np.float64) * stored_as.scale + stored_as.offset) * unit
    if axis == "x" and crs and crs.is_geographic and len(set(np.sign(np.diff(centres)))) > 1:
        centres = np.unwrap(centres, period=360)  # as in 170, 180, -170
        centres -= 360 * (centres.max() >= 360)
    steps = np.diff(centres)
    if not ((np.abs(centres) < FARTHEST).all() and ((steps > 0).all() or (steps < 0).all())):
        raise Unsuitable(f"the coordinates of '{name}' neither rise nor fall throughout")
    rounding = 2 * unit * float(np.spacing(np.abs(stored).max())) if stored.dtype.kind == "f" else 0
    # A `GeoTransform` goes stale when a file is cropped or thinned, so it counts only for a single pixel.
    transform = str(mapping.get("GeoTransform", "0 0 0 0 0 0")).split()
    step = float(steps.mean()) if len(steps) else float(transform[1 if axis == "x" else 5])
    return _axis(axis, centres.tobytes(), step, rounding, crs)


@lru_cache(maxsize=256)
def _axis(axis: str, coordinates: bytes, step: float, rounding: float, crs: CRS | None) -> Dimension:
    """Cached, so that the files of one grid share their dimensions."""
    centres = np.frombuffer(coordinates)
    even = replace(
        regular_axis(axis, float(centres[0]) - step / 2, step, len(centres), crs), rounding=rounding
    )
    if (np.asarray(even.labels) == centres).all() and step:
        return even
    if step and np.abs(np.asarray(even.labels) - centres).max() <= even.tolerance:
        return replace(even, labels=tuple(centres.tolist()))
    return replace(even, labels=tuple(centres.tolist()), step=None, width=abs(step))


def _unit(name: str, variable: xr.Variable, crs: CRS | None, mapping: dict[str, Any]) -> float:
    """That of the coordinates, in the units of their CRS."""
    units = str(variable.attrs.get("units", "")).lower().removesuffix("s")
    if not (units and crs and crs.is_projected):
        return 1
    own = crs.axis_info[0]
    if units in _METRES:
        return _METRES[units] / own.unit_conversion_factor
    if units in ("rad", "radian") and "perspective_point_height" in mapping:  # a geostationary scan angle
        return float(mapping["perspective_point_height"])
    if "foot" in own.unit_name and any(word in units for word in ("ft", "foot", "feet", "0.3048")):
        return 1
    raise Unsuitable(
        f"'{name}' is in '{variable.attrs['units']}', but its map projection is in {own.unit_name}"
    )


def packing(variable: xr.Variable) -> Packing:
    attributes = {
        key: np.ravel(value) for key, value in variable.attrs.items() if key in _PACKING and value is not None
    }
    on_disk = stored = np.dtype(np.uint8) if variable.dtype == bool else variable.dtype.newbyteorder("=")
    if on_disk.kind == "i" and str(variable.attrs.get("_Unsigned")).lower() == "true":
        stored = np.dtype(f"u{on_disk.itemsize}")
    factors = [attributes[key][0] for key in ("scale_factor", "add_offset") if key in attributes]

    def numbers(key: str) -> list[float]:
        values = attributes.get(key, np.empty(0, on_disk))
        if values.dtype.kind in "iu" and on_disk.kind in "iu":
            return [value % 256**stored.itemsize if stored != on_disk else value for value in values.tolist()]
        if values.dtype.kind == "U":
            return [float(text) for text in values.tolist() if _NUMBER.fullmatch(text)]
        # A packed variable's limits in another type are not limits of the stored values.
        foreign = factors and key.startswith("valid") and values.dtype.kind != on_disk.kind
        return [] if foreign else values.astype(np.float64).tolist()

    # What was never written holds the library's fill value, which among floats is no real value.
    unwritten = [float(netCDF4.default_fillvals["f8"])] if on_disk.kind == "f" else []
    nodata = (numbers("_FillValue") or unwritten) + numbers("missing_value") + numbers("nodata")
    valid = numbers("valid_range") or (numbers("valid_min") or [-np.inf]) + (numbers("valid_max") or [np.inf])
    return Packing(
        stored,
        tuple(dict.fromkeys(value for value in nodata if not np.isnan(value))),
        float(attributes.get("scale_factor", [1])[0]),
        float(attributes.get("add_offset", [0])[0]),
        precision=np.result_type(np.float32, *factors),  # unpacked values have the type of these attributes
        valid=(valid[0], valid[-1]) if np.isfinite(valid).any() else None,
        units=str(variable.attrs.get("units") or "") or None,
    )
