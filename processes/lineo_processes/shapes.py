"""Shapely geometries from GeoJSON's, many at a time."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import shapely

# What makes each level of a type's coordinates into geometries, from the outside in.
_LEVELS: dict[Any, tuple[Any, ...]] = {
    "Point": (),
    "LineString": (shapely.linestrings,),
    "Polygon": (shapely.polygons, shapely.linearrings),
    "MultiPolygon": (shapely.multipolygons, shapely.polygons, shapely.linearrings),
}


def shapes_from(geometries: Sequence[Any]) -> list[shapely.Geometry | None]:
    """As `shapely.geometry.shape` of each. That is left with the rare, the odd and the faulty."""
    shapes = np.full(len(geometries), None, object)
    places = defaultdict(list)
    for place, geometry in enumerate(geometries):
        if geometry:
            places[geometry["type"]].append(place)
    for kind, some in places.items():
        with suppress(LookupError, TypeError, ValueError, shapely.GEOSException):
            built = _built([geometries[place]["coordinates"] for place in some], _LEVELS[kind])
            shapes[some] = shapely.points(built) if kind == "Point" else built
            continue
        shapes[some] = [shapely.geometry.shape(geometries[place]) for place in some]
    return shapes.tolist()


def _built(items: list[Any], levels: tuple[Any, ...]) -> np.ndarray:
    lengths = list(map(len, items))
    if not levels:
        if set(lengths) not in ({2}, {3}):
            raise ValueError("The positions differ in length.")
        points = np.array(list(chain.from_iterable(items)))
        if points.dtype.kind not in "if" or points.ndim != 1:
            raise TypeError("A position holds something else than numbers.")
        return points.reshape(len(items), -1).astype(float)
    if not all(lengths):
        raise ValueError("A part is empty.")
    parts = _built(list(chain.from_iterable(items)), levels[1:])
    return levels[0](parts, indices=np.repeat(np.arange(len(items)), lengths))
