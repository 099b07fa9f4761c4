"""Brings geometries into another coordinate reference system, and onto a grid."""

import numpy as np
import shapely
from pyproj import CRS

from lineo_processes.cubes.dimension import Dimension, same_crs
from lineo_processes.cubes.features import shapes_of
from lineo_processes.extents import EDGE_POINTS, footprint, grid_crs, transformer

_STRAIGHT = 500  # metres of an edge that bend by a centimetre or so in another CRS
_EARTH = 6_371_000  # its radius


def single_parts(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points, lines and polygons that are not empty, and the position of the shape that each is from."""
    owners = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, inner = shapely.get_parts(shapes, return_index=True)
        owners = owners[inner]
    kept = shapely.get_num_coordinates(shapes) > 0
    return shapes[kept], owners[kept]


def projected(shapes: np.ndarray, source: CRS, target: CRS) -> np.ndarray:
    """With more points along their edges, since a straight edge is curved in another CRS."""
    if same_crs(source, target):
        return shapes
    metres = source.axis_info[0].unit_conversion_factor * (_EARTH if source.is_geographic else 1)
    lengths, dense = shapely.length(shapes), shapes.copy()
    long = np.isfinite(lengths) & (lengths * metres > _STRAIGHT)
    dense[long] = shapely.segmentize(
        shapes[long], np.maximum(lengths[long] / EDGE_POINTS, _STRAIGHT / metres)
    )
    return shapely.transform(dense, transformer(source, target).transform, interleaved=False)


def parts_on_grid(
    geometries: Dimension, y: Dimension, x: Dimension, parameter: str
) -> tuple[np.ndarray, np.ndarray]:
    """The single parts in the grid's CRS, and the position of each one's feature."""
    parts, owners = single_parts(shapes_of(geometries))
    if not same_crs(geometries.crs, x.crs):
        source, target = grid_crs(geometries, parameter), grid_crs(x, parameter)
        if source.is_geographic and target.is_projected and len(y) and len(x):
            parts, inner = single_parts(_clipped(parts, _surroundings(y, x)))
            owners = owners[inner]
        parts = projected(parts, source, target)
    points, part = shapely.get_coordinates(parts, return_index=True)
    lost = part[~np.isfinite(points).all(axis=1)]
    return np.delete(parts, lost), np.delete(owners, lost)


def _surroundings(y: Dimension, x: Dimension) -> shapely.Geometry:
    """In degrees. Further from home, a projection such as UTM gives nonsense."""
    west, south, east, north = footprint(y, x)
    turns = np.array([-360, 0, 360])
    east += 360 * (east < west)
    return shapely.union_all(shapely.box(west - 1 + turns, south - 1, east + 1 + turns, north + 1))


def _clipped(parts: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    shapely.prepare(area)
    clipped, crossing = parts.copy(), ~shapely.covers(area, parts)
    whole = shapely.make_valid(parts[crossing], method="structure", keep_collapsed=False)
    clipped[crossing] = shapely.intersection(whole, area)
    return clipped


def touching(parts: np.ndarray, y: Dimension, x: Dimension) -> np.ndarray:
    """Whether each part lies at least partly on the grid."""
    if not (len(y) and len(x)):
        return np.zeros(len(parts), bool)
    (west, east), (south, north) = x.edges(), y.edges()
    turns = np.array([[-360], [0], [360]] if x.is_longitude else [[0]])
    return np.any(shapely.intersects(shapely.box(west + turns, south, east + turns, north), parts), axis=0)
