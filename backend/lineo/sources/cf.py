"""The CF conventions: what a NetCDF file's attributes say about its axes and its values."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import cftime
import netCDF4
import numpy as np
from pyproj import CRS

from lineo.sources.layer import Packing
from lineo_processes.cubes.dimension import Dimension, regular_axis
from lineo_processes.cubes.instant import STANDARD_CALENDAR, Instant
from lineo_processes.extents import LON_LAT

Axes = tuple[Dimension | None, Dimension, Dimension]  # t, y and x

# The names, standard names and units by which an axis is known.
_LONGITUDE = {"lon", "longitude", "degrees_east", "degree_east"}
_SIGNS = {
    "x": {"x", "projection_x_coordinate", "grid_longitude", "easting", *_LONGITUDE},
    "y": {"y", "projection_y_coordinate", "grid_latitude", "northing", "lat", "latitude", "degrees_north"},
}
_METRES = {"m": 1, "meter": 1, "metre": 1, "km": 1000, "kilometer": 1000, "kilometre": 1000}


def role(variable: netCDF4.Variable) -> str | None:
    """Which of t, y and x a coordinate variable is."""
    if " since " in str(getattr(variable, "units", "")):
        return "t"
    return next((axis for axis in "xy" if _signs(variable) & _SIGNS[axis]), None)


def _signs(variable: netCDF4.Variable) -> set[str]:
    return {str(getattr(variable, key, "")).lower() for key in ("name", "axis", "standard_name", "units")}


def axes(dataset: netCDF4.Dataset, t: str | None, y: str, x: str, grid_mapping: str) -> Axes:
    """From the names of a variable's dimensions and of its grid mapping."""
    # rioxarray often leaves a `spatial_ref` that no variable points to.
    candidates = (grid_mapping.split(":")[0], "spatial_ref", "crs")
    mapping: dict[str, Any] = next(
        (vars(dataset[name]) for name in candidates if name in dataset.variables), {}
    )
    crs = LON_LAT if _signs(dataset[x]) & _LONGITUDE else None
    if mapping.keys() & {"crs_wkt", "spatial_ref", "grid_mapping_name"}:
        crs = CRS.from_cf(mapping)
    # One date, cut from a series, is left as a coordinate with no dimension.
    single = (
        name for name in ("valid_time", "time", "t") if name in dataset.variables and not dataset[name].ndim
    )
    t = t or next((name for name in single if role(dataset[name]) == "t"), None)
    times = _temporal(dataset[t]) if t else None
    return times, _spatial("y", dataset[y], crs, mapping), _spatial("x", dataset[x], crs, mapping)


def _spatial(axis: str, variable: netCDF4.Variable, crs: CRS | None, mapping: dict[str, Any]) -> Dimension:
    stored, unit = variable[:], _unit(variable, crs, mapping)
    stored_as = packing(variable)
    centres = (stored.astype(np.float64) * stored_as.scale + stored_as.offset) * unit
    steps = np.diff(centres)
    if not (np.isfinite(centres).all() and ((steps > 0).all() or (steps < 0).all())):
        raise ValueError(f"the coordinates of '{variable.name}' neither rise nor fall throughout")
    rounding = 2 * unit * float(np.spacing(np.abs(stored).max())) if stored.dtype.kind == "f" else 0
    # A `GeoTransform` goes stale when a file is cropped or thinned, so it counts only for a single pixel.
    transform = str(mapping.get("GeoTransform", "0 0 0 0 0 0")).split()
    step = float(steps.mean()) if len(steps) else float(transform[1 if axis == "x" else 5])
    even = replace(
        regular_axis(axis, float(centres[0]) - step / 2, step, len(centres), crs), rounding=rounding
    )
    if step and np.abs(even.coordinates - centres).max() <= even.tolerance:
        return replace(even, labels=tuple(centres.tolist()))
    return replace(even, labels=tuple(centres.tolist()), step=None, width=abs(step))


def _unit(variable: netCDF4.Variable, crs: CRS | None, mapping: dict[str, Any]) -> float:
    """That of the coordinates, in the units of their CRS."""
    units = str(getattr(variable, "units", "")).lower().removesuffix("s")
    if not (units and crs and crs.is_projected):
        return 1
    own = crs.axis_info[0]
    if units in _METRES:
        return _METRES[units] / own.unit_conversion_factor
    if units in ("rad", "radian") and "perspective_point_height" in mapping:  # a geostationary scan angle
        return float(mapping["perspective_point_height"])
    if "foot" in own.unit_name and any(word in units for word in ("ft", "foot", "feet", "0.3048")):
        return 1
    raise ValueError(
        f"'{variable.name}' is in '{variable.units}', but its map projection is in {own.unit_name}"
    )


def _temporal(variable: netCDF4.Variable) -> Dimension:
    calendar = str(getattr(variable, "calendar", "standard")).lower()
    units, numbers = str(variable.units), np.atleast_1d(variable[...])
    if units.startswith("nanoseconds"):  # cftime stops at microseconds
        units, numbers = units.replace("nano", "micro", 1), numbers // 1000
    moments = cftime.num2date(numbers, units, calendar)
    if numbers.dtype.kind == "f":
        # A fraction of a day is not exact, and 00:59:59.999997 would fall outside an interval from 01:00.
        start, one = cftime.num2date([0, 1], units, calendar)
        noise = (one - start).total_seconds() * float(np.spacing(np.abs(numbers).max()))
        moments = [_rounded(moment, 0.001 if noise < 0.001 else 1 if noise < 1 else 60) for moment in moments]
    calendar = STANDARD_CALENDAR if moments[0].calendar == "standard" else moments[0].calendar
    return Dimension("t", "temporal", tuple(map(Instant.of, moments)), calendar=calendar)


def _rounded(moment: cftime.datetime, seconds: float) -> cftime.datetime:
    past = moment.second + moment.microsecond / 1e6
    return moment + timedelta(seconds=round(past / seconds) * seconds - past)


def packing(variable: netCDF4.Variable) -> Packing:
    attributes = {key: np.ravel(value) for key, value in vars(variable).items()}
    on_disk = stored = np.dtype(variable.dtype).newbyteorder("=")
    if on_disk.kind == "i" and str(getattr(variable, "_Unsigned", "")).lower() == "true":
        stored = np.dtype(f"u{on_disk.itemsize}")
    factors = [attributes[key][0] for key in ("scale_factor", "add_offset") if key in attributes]

    def numbers(key: str) -> list[float]:
        values = attributes.get(key, np.empty(0, on_disk))
        if values.dtype == on_disk:
            return values.view(stored).tolist()
        # A packed variable's limits in another type are not limits of the stored values.
        return [] if factors and key.startswith("valid") else values.astype(np.float64).tolist()

    # What was never written holds the library's fill value, which among floats is no real value.
    unwritten = [float(netCDF4.default_fillvals["f8"])] if on_disk.kind == "f" else []
    nodata = (numbers("_FillValue") or unwritten) + numbers("missing_value")
    valid = numbers("valid_range") or (numbers("valid_min") or [-np.inf]) + (numbers("valid_max") or [np.inf])
    return Packing(
        stored,
        tuple(dict.fromkeys(value for value in nodata if not np.isnan(value))),
        float(attributes.get("scale_factor", [1])[0]),
        float(attributes.get("add_offset", [0])[0]),
        precision=np.result_type(np.float32, *factors),  # unpacked values have the type of these attributes
        valid=(valid[0], valid[-1]) if np.isfinite(valid).any() else None,
        units=str(getattr(variable, "units", "")) or None,
    )
