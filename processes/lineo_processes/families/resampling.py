"""Putting a cube on another grid."""

import math

from lineo_processes.cubes.cube import Cube
from lineo_processes.errors import invalid
from lineo_processes.extents import named_crs
from lineo_processes.registry import process
from lineo_processes.warping.target import target_grid
from lineo_processes.warping.warp import warp


@process
def resample_spatial(
    data: Cube, resolution: float | list[float], projection: int | str | None, method: str, align: str
) -> Cube:
    width, height = resolution if isinstance(resolution, list) else (resolution, resolution)
    if not math.isfinite(width + height):
        raise invalid("resolution", "it must be finite.")
    crs = None if projection is None else named_crs(projection, "projection")
    return warp(data, *target_grid(*data.grid, width, height, crs, align), method)


@process
def resample_cube_spatial(data: Cube, target: Cube, method: str) -> Cube:
    return warp(data, *target.grid, method)
