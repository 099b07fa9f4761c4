"""The CF conventions for coordinates: which are t, y and x, and the dimensions that they give."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from lineo.lazy import xr
from lineo.sources.cf import Variables
from lineo.sources.cf_packing import packing
from lineo.sources.files import Unsuitable
from lineo.sources.sizes import FARTHEST
from lineo.sources.times import is_temporal, temporal
from lineo_processes.cubes.dimension import Dimension, regular_axis
from lineo_processes.extents import LON_LAT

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
_METRES = {"m": 1, "meter": 1, "metre": 1, "km": 1000, "kilometer": 1000, "kilometre": 1000}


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
