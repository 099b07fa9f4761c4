"""Vector files, and NetCDF files of stations: features, with a band for each number that they all have."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import shapely

from lineo.sources import cf, datasets
from lineo.sources.files import File, Unsuitable
from lineo.sources.layer import Packing, Reader
from lineo.sources.reading import Reading
from lineo.sources.times import temporal
from lineo_processes.cubes.dimension import Dimension, same_crs
from lineo_processes.cubes.features import geometry_dimension, shapes_of
from lineo_processes.errors import OpenEOError
from lineo_processes.extents import LON_LAT, Bounds, transformer
from lineo_processes.geojson import features

FORMATS = {
    ".geojson": "GeoJSON",
    ".json": "GeoJSON",
    ".gpkg": "GPKG",
    ".shp": "Shapefile",
    ".parquet": "Parquet",
    ".geoparquet": "Parquet",
}
COMPANIONS = (".dbf", ".shx", ".prj", ".cpg")  # of a shapefile
# GDAL would take a file for whatever it looks like, and some of its formats point to other files.
_SIGNATURES = {"GPKG": b"SQLite format 3", "Shapefile": b"\0\0\x27\x0a"}


@dataclass(frozen=True)
class Column:
    packing: Packing
    read: Reader  # features are its rows
    dated: bool = False


@dataclass(frozen=True)
class Table:
    files: tuple[File, ...]
    geometries: Dimension
    t: Dimension | None = None  # in the file's order
    columns: dict[str, Column] = field(default_factory=dict)

    @property
    def bounds(self) -> Bounds | None:
        """In longitude and latitude."""
        box = (
            shapely.total_bounds(shapes_of(self.geometries))
            if self.geometries.crs and self.geometries
            else [np.nan]
        )
        return (
            None if np.isnan(box).any() else transformer(self.geometries.crs, LON_LAT).transform_bounds(*box)
        )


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
    return {name: _features(geopandas.read_file(file.path, layer=name)) for name in names}


def _features(frame: Any) -> Dimension:
    import pandas

    named_index = any(frame.index.names)
    ids = frame.index.tolist() if named_index and frame.index.nlevels == 1 else None
    rest = pandas.DataFrame(frame.drop(columns=frame.geometry.name))
    rows = rest.reset_index(drop=not named_index).to_dict("records") or [{}] * len(frame)
    properties = [{str(key): _plain(value) for key, value in row.items()} for row in rows]
    return geometry_dimension(list(frame.geometry), frame.crs, ids and list(map(_plain, ids)), properties)


def _plain(value: Any) -> Any:
    """As JSON would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if value is None or value != value or (isinstance(value, float) and math.isinf(value)):
        return None
    if isinstance(value, int | float | str):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def joined(files: Sequence[File], layers: Mapping[str, Dimension]) -> Table:
    """Several layers are one table, in the CRS of the first, with the property `layer` to tell them apart."""
    geometries, *others = layers.values()
    if others:
        shapes, ids, properties = [], [], []
        for name, layer in layers.items():
            shapes += list(_in_crs(layer, geometries))
            ids += [feature.id for feature in layer.labels]
            properties += [{"layer": name, **feature.properties} for feature in layer.labels]
        geometries = geometry_dimension(shapes, geometries.crs, ids, properties)
    rows = [feature.properties for feature in geometries.labels]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _numeric([row.get(name) for row in rows]) for name in names}
    return Table(tuple(files), geometries, None, {name: each for name, each in columns.items() if each})


def _in_crs(layer: Dimension, target: Dimension) -> np.ndarray:
    if same_crs(layer.crs, target.crs):
        return shapes_of(layer)
    if layer.crs is None or target.crs is None:
        raise Unsuitable("some of its layers have a coordinate reference system, and some have none")
    return shapely.transform(
        shapes_of(layer), transformer(layer.crs, target.crs).transform, interleaved=False
    )


def _numeric(values: list[Any]) -> Column | None:
    """None for text, and for whole numbers too long for a float, which are ids."""
    known = [value for value in values if value is not None]
    if not known or not all(
        type(value) is float or (type(value) is int and abs(value) <= 2**53) for value in known
    ):
        return None
    whole = all(type(value) is int for value in known)
    stored = np.dtype(np.float64)
    saved_as = Packing(np.dtype(np.int64)).encoding if whole else None
    return Column(Packing(stored, saved_as=saved_as), partial(_read_held, np.array(values, stored)))


def _read_held(
    values: np.ndarray, steps: Any, rows: range, columns: range, out: np.ndarray, _: Reading
) -> None:
    out[0, :, 0] = values[rows.start : rows.stop]


def stations(opened: datasets.Opener, file: File, reading: Reading) -> Table | None:
    """A CF `timeSeries`: variables along one dimension that has a longitude and a latitude."""
    with opened(file, reading) as dataset:
        found = cf.variables(dataset)
        lines = {name: each for name, each in found.items() if each.ndim == 1}
        lon, lat = (
            next((each for name, each in lines.items() if cf.role(name, each) == axis), None) for axis in "xy"
        )
        if lon is None or lat is None or lon.dims != lat.dims:
            return None
        station, roles = str(lon.dims[0]), cf.roles(found)
        time = next((name for name, role in roles.items() if role == "t" and name != station), None)
        columns = {}
        for name, variable in cf.measurements(dataset).items():
            index = tuple("y" if each == station else "t" if each == time else "" for each in variable.dims)
            if "y" in index and all(index) and name != station and not cf.role(name, variable):
                read = partial(datasets.read, opened, file, name, index)
                columns[name] = Column(cf.packing(variable), read, "t" in index)
        texts = {name: cf.texts(each) for name, each in found.items() if each.dims[:1] == (station,)}
        texts = {name: each for name, each in texts.items() if each}
        key = next((name for name in texts if "cf_role" in found[name].attrs), station)
        ids = texts.get(key) or (cf.labels(found[key], lon.size) if key in found else None)
        points = shapely.points(*(cf.packing(each).unpack(each.to_numpy()) for each in (lon, lat)))
        properties = [{name: each[row] for name, each in texts.items()} for row in range(lon.size)]
        geometries = geometry_dimension(list(points), LON_LAT, ids, properties)
        t = temporal(found[time]) if time in found and time else None
    return Table((file,), geometries, t, columns)
