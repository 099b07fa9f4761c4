"""Loading and saving."""

from typing import Any

from lineo_processes.backend import Backend
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.layout import take
from lineo_processes.errors import OpenEOError, invalid
from lineo_processes.extents import box_on_grid, within_interval
from lineo_processes.families.filters import area, crop_to, filter_spatial
from lineo_processes.registry import Process, process, register


@process
def load_collection(
    id: str,
    spatial_extent: dict[str, Any] | None,
    temporal_extent: list[Any] | None,
    bands: list[str] | None,
    properties: dict[str, Any] | None,
    backend: Backend,
) -> Cube:
    cube = whole = backend.load(id, bands)
    for name in properties or ():
        if name != "eo:cloud_cover":
            raise invalid("properties", f"no item of '{id}' has the property '{name}'. They have none.")
        backend.log("warning", f"'{id}' has no 'eo:cloud_cover', so that filter keeps all dates.")
    if temporal_extent is not None and "t" in cube.names:
        cube = take(cube, "t", within_interval(temporal_extent, cube["t"], "temporal_extent"))
    elif temporal_extent is not None:
        backend.log("warning", f"'{id}' has no dates, so 'temporal_extent' keeps all of it.")
    if spatial_extent is not None and "type" in spatial_extent:
        cube = filter_spatial(cube, spatial_extent, "spatial_extent")
    elif spatial_extent is not None:
        cube = crop_to(cube, box_on_grid(spatial_extent, *cube.grid, "spatial_extent"))
    if not all(cube.whole):
        lack = (
            "no date in that interval"
            if "t" in cube.names and not cube["t"]
            else "no pixel centre in that area"
        )
        raise OpenEOError("NoDataAvailable", f"'{id}' has {lack}. It covers {_extent(whole)}.")
    return cube


def _extent(cube: Cube) -> str:
    dates = f", from {cube['t'].labels[0]} to {cube['t'].labels[-1]}" if "t" in cube.names else ""
    return area(cube) + dates


def save_result(data: Any, format: str, options: dict[str, Any], backend: Backend) -> bool:
    backend.save(data, format, options)
    return True


register(Process("save_result", save_result, pure=False))
