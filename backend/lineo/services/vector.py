"""A vector cube's values on a tile's grid. They are computed once, for all tiles."""

import numpy as np
import shapely
from rasterio.features import rasterize

from lineo.formats.features import in_lon_lat
from lineo.formats.images import transform
from lineo.services.evaluation import Evaluation
from lineo.services.tile import MERCATOR, Tile
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.features import is_bare, shapes_of
from lineo_processes.errors import OpenEOError
from lineo_processes.extents import LON_LAT, transformer

_RADII = np.array([4, 1, 0])  # in pixels: of a point, of a line, and none for a polygon


class Vector:
    def __init__(self, cube: Cube, evaluation: Evaluation) -> None:
        geometries = cube.geometries
        assert geometries
        values = np.ones(len(geometries)) if is_bare(cube) else evaluation.values(cube)
        self._values = np.moveaxis(values, cube.axis(geometries.name), -1).reshape(-1, len(geometries))
        shapes = in_lon_lat(shapes_of(geometries), geometries)  # cut at the antimeridian
        to_map = transformer(LON_LAT, MERCATOR)
        self.bounds = tuple(shapely.total_bounds(shapes).tolist())
        if not np.isfinite(self.bounds).all():
            raise OpenEOError("FormatUnsuitable", "The geometries are empty, or lie off the globe.")
        self._shapes = shapely.transform(  # the poles are infinitely far away
            shapes, lambda lons, lats: to_map.transform(lons, lats.clip(-89, 89)), interleaved=False
        )
        self._tree = shapely.STRtree(self._shapes)

    def sample(self) -> np.ndarray:
        return self._values

    def values(self, tile: Tile) -> np.ndarray:
        """A later geometry covers an earlier one."""
        y, x = tile.grid
        (south, north), (west, east), margin = y.edges(), x.edges(), 2 * _RADII.max() * tile.step
        near = np.sort(
            self._tree.query(shapely.box(west - margin, south - margin, east + margin, north + margin))
        )
        near = near[~np.isnan(self._values[:, near]).any(axis=0)]
        shapes = self._shapes[near]
        radii = _RADII[shapely.get_dimensions(shapes)] * tile.step
        shapes[radii > 0] = shapely.buffer(shapes[radii > 0], radii[radii > 0])
        which = np.full((tile.size, tile.size), -1, np.int32)
        if len(near):
            rasterize(zip(shapes, near.tolist(), strict=True), out=which, transform=transform(y, x))
        return np.where(which >= 0, self._values[:, which], np.nan)
