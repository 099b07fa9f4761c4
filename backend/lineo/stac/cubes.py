"""A cube's dimensions and bands in STAC's terms."""

from collections.abc import Sequence
from typing import Any

from lineo_processes.cubes.cube import Encoding
from lineo_processes.cubes.dimension import Band, Dimension, crs_name
from lineo_processes.cubes.instant import Instant
from lineo_processes.extents import Bounds, footprint

WORLD: Bounds = (-180, -90, 180, 90)
EXTENSIONS = {
    "cube": "https://stac-extensions.github.io/datacube/v2.2.0/schema.json",
    "eo": "https://stac-extensions.github.io/eo/v2.0.0/schema.json",
    "file": "https://stac-extensions.github.io/file/v2.1.0/schema.json",
    "proj": "https://stac-extensions.github.io/projection/v2.0.0/schema.json",
}


def extensions(*objects: dict[str, Any]) -> list[str]:
    """Those whose fields the objects use."""
    used = {key.partition(":")[0] for each in objects for key in each}
    return [url for prefix, url in EXTENSIONS.items() if prefix in used]


def grid(dimensions: Sequence[Dimension]) -> tuple[Dimension, Dimension] | None:
    """The y and x, if there are both and they are on the map."""
    axes = {dimension.axis: dimension for dimension in dimensions if dimension.crs}
    return (axes["y"], axes["x"]) if axes.keys() >= {"y", "x"} else None


def bounds(dimensions: Sequence[Dimension]) -> Bounds | None:
    return footprint(*axes) if (axes := grid(dimensions)) else None


def cube_dimensions(dimensions: Sequence[Dimension]) -> dict[str, Any]:
    return {dimension.name: _dimension(dimension) for dimension in dimensions}


def _dimension(dimension: Dimension) -> dict[str, Any]:
    if dimension.axis:
        described = {"type": "spatial", "axis": dimension.axis, "extent": list(dimension.edges())}
        name = crs_name(dimension.crs) if dimension.crs else ""
        system = {"reference_system": int(name[5:]) if name.startswith("EPSG:") else name} if name else {}
        return described | system | {"step": None if dimension.step is None else abs(dimension.step)}
    if all(isinstance(label, Instant) for label in dimension.labels):
        ends = min(dimension.labels), max(dimension.labels)
        return {"type": "temporal", "extent": [str(Instant.of(end.gregorian())) for end in ends]}
    if dimension.type == "bands":
        return {"type": "bands", "values": list(map(str, dimension.labels))}
    return {"type": "other", "values": dimension.plain_labels()}


def band(label: object, encoding: Encoding | None = None) -> dict[str, Any]:
    described: dict[str, Any] = {"name": str(label)}
    if isinstance(label, Band):
        # The API's own field for aliases, which the client reads, has no prefix.
        known = {"eo:common_name": label.common_name, "eo:center_wavelength": label.wavelength}
        described |= {
            key: value for key, value in (known | {"aliases": list(label.aliases)}).items() if value
        }
    if encoding:
        described["data_type"] = encoding.dtype.name
        if encoding.nodata is not None:
            described["nodata"] = "nan" if encoding.dtype.kind == "f" else encoding.nodata
    return described
