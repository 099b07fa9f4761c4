"""Calls `apply_metadata`."""

from typing import Any

from openeo import metadata as client

from lineo.udf.inside.calling import invoke
from lineo_processes.udfs.parcel import Declared, unusable


def declared(module: dict[str, Any], dimensions: list[dict[str, Any]], context: Any) -> Declared:
    if not callable(function := module.get("apply_metadata")):
        return Declared()
    given = client.CollectionMetadata({}, [_dimension(**each) for each in dimensions])
    bands, sizes = _bands(given), _pixel_sizes(given)  # now, since the function may change `given`
    result = invoke(function, context, metadata=given)
    if not isinstance(result, client.CubeMetadata):
        raise unusable(f"apply_metadata must give metadata, and gave a {type(result).__name__}.")
    return Declared(
        None if _bands(result) == bands else _bands(result),
        {name: size for name, size in _pixel_sizes(result).items() if size != sizes.get(name)},
    )


def _dimension(name: str, type: str, **details: Any) -> client.Dimension:
    match type:
        case "bands":
            return client.BandDimension(name, [client.Band(*each) for each in details["bands"]])
        case "spatial":
            return client.SpatialDimension(name, **details)
        case "temporal":
            return client.TemporalDimension(name, details["extent"])
        case "geometry":
            return client.GeometryDimension(name)
    return client.Dimension(type, name)


def _bands(metadata: client.CubeMetadata) -> list[str] | None:
    return list(map(str, metadata.band_names)) if metadata.has_band_dimension() else None


def _pixel_sizes(metadata: client.CubeMetadata) -> dict[str, float]:
    return {str(each.name): abs(float(each.step)) for each in metadata.spatial_dimensions if each.step}
