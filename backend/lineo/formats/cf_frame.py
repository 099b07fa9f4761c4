"""What says where a CF file's values are: its coordinates, its grid mapping and its features."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import cftime
import numpy as np
import shapely
from pyproj import CRS

from lineo.formats.features import id_column, in_lon_lat
from lineo.formats.labelled import free_name, is_dated
from lineo.lazy import pa, xr
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.features import shapes_of
from lineo_processes.cubes.instant import STANDARD_CALENDAR


def frame(dimensions: list[Dimension]) -> tuple[xr.Dataset, dict[str, str]]:
    """With the attributes by which a band points to it."""
    dataset = xr.Dataset(coords={dimension.name: _coordinate(dimension) for dimension in dimensions})
    links = {}
    # A grid's CRS comes before that of geometries.
    if crs := next((dimension.crs for dimension in reversed(dimensions) if dimension.crs), None):
        dataset["crs"] = (), np.int32(0), _grid_mapping(crs, dimensions)
        links["grid_mapping"] = "crs"
    for geometries in [dimension for dimension in dimensions if dimension.type == "geometry"][:1]:
        features = {
            free_name(name, set(map(str, dataset.variables))): each
            for name, each in _features(geometries).items()
        }
        dataset = dataset.assign(features)
        links["coordinates"] = " ".join(features)
        if [is_dated(dimension) for dimension in dimensions if dimension is not geometries] == [True]:
            dataset.attrs["featureType"] = "timeSeries"
            dataset[geometries.name].attrs["cf_role"] = "timeseries_id"
    return dataset, links


def plain(column: pa.Array) -> np.ndarray:
    """These formats have no null: missing text is empty, and a missing number NaN."""
    if pa.types.is_string(column.type):
        return np.array(column.fill_null("").to_pylist(), object)
    return (column.cast(pa.int8()) if pa.types.is_boolean(column.type) else column).to_numpy(False)


def _coordinate(dimension: Dimension) -> xr.Variable:
    attributes: dict[str, Any] = {}
    if dimension.axis:
        axis = dimension.axis.upper()
        described = dimension.crs.cs_to_cf() if dimension.crs else []
        attributes = next((each for each in described if each.get("axis") == axis), {"axis": axis})
    elif is_dated(dimension):
        attributes = {"standard_name": "time", "axis": "T"}
    labels = _dates(dimension) if is_dated(dimension) else np.array(dimension.plain_labels())
    return xr.Variable(dimension.name, labels, attributes, {"_FillValue": None})


def _dates(dimension: Dimension) -> np.ndarray:
    """xarray encodes NumPy's dates much faster than cftime's, but only some centuries in nanoseconds."""
    labels, calendar = dimension.labels, dimension.calendar
    if calendar == STANDARD_CALENDAR and min(labels).year >= 1900 and max(labels).year < 2150:
        return pa.array([datetime(*label) for label in labels]).to_numpy().astype("datetime64[ns]")
    return np.array([cftime.datetime(**label._asdict(), calendar=calendar) for label in labels])


def _grid_mapping(crs: CRS, dimensions: list[Dimension]) -> dict[str, Any]:
    mapping = crs.to_cf() | {"spatial_ref": crs.to_wkt()}
    axes = {
        each.axis: (each.labels[0] - each.step / 2, each.step)
        for each in dimensions
        if each.axis and each.step
    }
    if axes.keys() >= {"x", "y"}:
        corner = *axes["x"], 0, axes["y"][0], 0, axes["y"][1]
        mapping["GeoTransform"] = " ".join(map(str, corner))  # all that readers have if a side is one pixel
    return mapping


def _features(geometries: Dimension) -> dict[str, xr.Variable]:
    shapes = shapes_of(geometries)
    wkt = pa.array(shapely.to_wkt(shapes, rounding_precision=-1), pa.string())
    columns: dict[str, tuple[np.ndarray, dict[str, str]]] = {
        name: (plain(each), {}) for name, each in (id_column(geometries) | {"geometry_wkt": wkt}).items()
    }
    if geometries.crs:
        lon, lat, *_ = shapely.bounds(in_lon_lat(shapely.centroid(shapes), geometries)).T
        columns["lon"] = lon, {"standard_name": "longitude", "units": "degrees_east"}
        columns["lat"] = lat, {"standard_name": "latitude", "units": "degrees_north"}
    return {name: xr.Variable(geometries.name, *described) for name, described in columns.items()}
