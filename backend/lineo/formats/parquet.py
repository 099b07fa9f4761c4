"""Parquet: a cube in long form. That of a vector cube is GeoParquet."""

from __future__ import annotations

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from lineo.formats.features import one_of_each_kind
from lineo.formats.format import Format, with_ending
from lineo.formats.options import FEATURE_ID
from lineo.formats.pieces import streamed
from lineo.formats.table import as_text, long_form
from lineo.lazy import pa
from lineo.record import Written
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension, crs_name
from lineo_processes.cubes.features import shapes_of
from lineo_processes.cubes.instant import STANDARD_CALENDAR

_GROUP = 2**23  # bytes of rows
_DICTIONARY = 2**23  # bytes, which each group of rows repeats


def _write(cube: Cube, values: np.ndarray, stem: Path, options: dict[str, Any]) -> list[Written]:
    import pyarrow.parquet  # slow to import, and other formats do without

    crs = next((each.crs for each in cube.dimensions if each.axis), None)
    metadata = {"crs": crs_name(crs)} if crs else {}
    shapes = None
    if (geometries := cube.geometries) is not None:
        shapes = pa.array(
            shapely.to_wkb(shapes_of(geometries), flavor="iso", output_dimension=3), pa.binary()
        )
        metadata["geo"] = json.dumps(_geo(geometries))
    table = long_form(cube, values, _dates, shapes).relabelled(_coded)
    groups = streamed(table.rows, table.pieces(_GROUP), share=1)
    first = next(groups)
    path = with_ending(stem, ".parquet")
    # Labels repeat and values do not, so a dictionary of values would only cost time.
    labels = [name for name in table.columns if name not in table.bands]
    with pyarrow.parquet.ParquetWriter(
        path,
        first.schema,
        compression="zstd",
        use_dictionary=labels,
        dictionary_pagesize_limit=2 * _DICTIONARY,
        store_schema=False,  # with it, readers would take coded text for categories
    ) as writer:
        writer.add_key_value_metadata(metadata)
        for group in itertools.chain([first], groups):
            writer.write_table(group)
    return [Written(path, cube.dimensions, table.bands)]


def _coded(items: pa.Array) -> pa.Array:
    """Text and shapes as numbers into a list, so that they are not copied and hashed for each date."""
    long = pa.types.is_string(items.type) or pa.types.is_binary(items.type)
    return items.dictionary_encode() if long and items.nbytes < _DICTIONARY else items


def _dates(dimension: Dimension) -> pa.Array:
    if dimension.calendar != STANDARD_CALENDAR:  # no timestamp is 30 February
        return as_text(dimension)
    return pa.array([label.gregorian() for label in dimension.labels], pa.timestamp("us", "UTC"))


def _geo(geometries: Dimension) -> dict[str, Any]:
    types = {shape.geom_type + " Z" * shape.has_z for shape in one_of_each_kind(shapes_of(geometries))}
    crs = geometries.crs and geometries.crs.to_json_dict()
    column = {"encoding": "WKB", "geometry_types": sorted(types), "crs": crs}
    return {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}


PARQUET = Format(
    "Parquet",
    "Parquet and GeoParquet",
    "application/vnd.apache.parquet",
    ("vector", "table", "raster"),
    _write,
    options=FEATURE_ID,
    aliases=("GeoParquet", "PQ"),
    holds_no_features=True,
)
