"""JSON: a plain value as it is, and a cube in the layout of xarray's `to_dict`, which the client reads."""

import json
import math
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from lineo.formats.format import Format, with_ending
from lineo.graph.model import leaves
from lineo.record import Written
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import crs_name


def _objection(data: Any) -> str | None:
    if isinstance(data, Cube) or all(isinstance(leaf, int | float | str | None) for leaf in leaves(data)):
        return None
    return "it has data cubes inside an array or object. Join them with merge_cubes, or save each."


def _write(data: Any, values: np.ndarray | None, stem: Path, options: dict[str, Any]) -> list[Written]:
    path = with_ending(stem, ".json")
    with path.open("w", encoding="utf-8") as stream:
        if values is None:
            json.dump(_finite(data), stream)
            return [Written(path)]
        dtype = data.encoding().dtype
        stream.write(json.dumps(_header(data)).removesuffix("}") + ', "data": ')
        _write_nested(values, dtype, stream)
        stream.write("}")
    return [Written(path, data.dimensions)]


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _header(cube: Cube) -> dict[str, Any]:
    coordinates = {}
    for dimension in cube.dimensions:
        labels = dimension.plain_labels()
        attributes = {"dtype": str(np.array(labels).dtype), "shape": [len(labels)]}
        coordinates[dimension.name] = {"dims": [dimension.name], "attrs": attributes, "data": labels}
    crs = next(({"crs": crs_name(dimension.crs)} for dimension in cube.dimensions if dimension.crs), {})
    # The client casts to this type, and only a float can take a null.
    attributes = {"dtype": cube.dtype.name, "shape": list(map(len, cube.whole)), **crs}
    return {"dims": cube.names, "coords": coordinates, "attrs": attributes}


def _write_nested(values: np.ndarray, dtype: np.dtype, stream: TextIO) -> None:
    """Piece by piece, since a Python float takes eight times the memory of the value."""
    if values.ndim > 1 and values.size > 100_000:
        for index, part in enumerate(values):
            stream.write(", " if index else "[")
            _write_nested(part, dtype, stream)
        stream.write("]")
        return
    known = np.isfinite(values)
    stream.write(json.dumps(np.where(known, np.where(known, values, 0).astype(dtype), None).tolist()))  # type: ignore[call-overload]


JSON = Format("JSON", "JSON", "application/json", ("raster", "table", "other"), _objection, _write)
