"""The features in GeoJSON, GeoPackage, GeoParquet and shapefiles."""

import json
import math
from decimal import Decimal
from typing import Any

import numpy as np

from lineo.sources.files import File, Unsuitable
from lineo_processes.cubes.dimension import Dimension, same_crs
from lineo_processes.cubes.features import geometry_dimension
from lineo_processes.errors import OpenEOError
from lineo_processes.extents import LON_LAT
from lineo_processes.geojson import features

# GDAL would take a file for whatever it looks like, and some of its formats point to other files.
_SIGNATURES = {"GPKG": b"SQLite format 3", "Shapefile": b"\0\0\x27\x0a"}


def vector_layers(file: File, format: str) -> dict[str, Dimension]:
    """The features of each layer of a file, by name."""
    if format == "GeoJSON":
        try:
            return {file.path.stem: features(json.loads(file.path.read_bytes()), "file")}
        except OpenEOError as error:
            raise Unsuitable(error.message.partition("invalid: ")[2]) from None
    import geopandas

    if format == "Parquet":
        try:
            return {file.path.stem: _features(geopandas.read_parquet(file.path))}
        except ValueError as error:
            raise (
                Unsuitable("it is Parquet, but has no geometry") if "geo metadata" in str(error) else error
            ) from None
    with file.stream() as stream:
        if not stream.read(16).startswith(_SIGNATURES[format]):
            raise ValueError(f"it is no {format}")
    names = geopandas.list_layers(file.path).dropna(subset="geometry_type").name
    if names.empty:
        raise Unsuitable("it has no vector layer")
    # A GeoPackage has an id for each feature. A shapefile's are only their positions.
    frames = {
        name: geopandas.read_file(file.path, layer=name, fid_as_index=format == "GPKG") for name in names
    }
    return {name: _features(frame) for name, frame in frames.items()}


def _features(frame: Any) -> Dimension:
    """An index with a name gives the ids, and one with several levels gives properties."""
    import pandas

    has_levels = frame.index.nlevels > 1
    ids = _plain(frame.index.tolist()) if frame.index.name else None
    rest = pandas.DataFrame(frame.drop(columns=frame.geometry.name)).reset_index(drop=not has_levels)
    properties = _plain(rest.to_dict("records")) or None
    crs = LON_LAT if same_crs(frame.crs, LON_LAT) else frame.crs  # GeoParquet's default is OGC:CRS84
    return geometry_dimension(list(frame.geometry), crs, ids, properties)


def _plain(value: Any) -> Any:
    """As JSON would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if value is None or value != value or (isinstance(value, float) and math.isinf(value)):
        return None
    if isinstance(value, int | float | str):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
