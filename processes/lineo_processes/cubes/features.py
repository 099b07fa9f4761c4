"""The labels of a vector cube's `geometry` dimension."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import shapely
from pyproj import CRS

from lineo_processes.cubes.dimension import Dimension


class Feature(str):
    """A geometry with its id and properties. As text it is its id, or its position if ids do not differ."""

    geometry: shapely.Geometry | None
    id: str | int | float | None
    properties: Mapping[str, Any]  # values that JSON can hold

    def __new__(
        cls,
        label: str,
        geometry: shapely.Geometry | None = None,
        id: str | int | float | None = None,
        properties: Mapping[str, Any] | None = None,
    ) -> Self:
        feature = super().__new__(cls, label)
        feature.geometry, feature.id, feature.properties = geometry, id, properties or {}
        return feature


def geometry_dimension(
    shapes: Sequence[shapely.Geometry | None],
    crs: CRS | None,
    ids: Sequence[str | int | float | None] | None = None,
    properties: Sequence[Mapping[str, Any]] | None = None,
) -> Dimension:
    ids, properties = ids or [None] * len(shapes), properties or [{}] * len(shapes)
    distinct = None not in ids and len(set(map(str, ids))) == len(ids)
    labels = map(str, ids if distinct else range(len(shapes)))
    return Dimension("geometry", "geometry", tuple(map(Feature, labels, shapes, ids, properties)), crs=crs)


def shapes_of(geometries: Dimension) -> np.ndarray:
    return np.array([feature.geometry for feature in geometries.labels], object)
