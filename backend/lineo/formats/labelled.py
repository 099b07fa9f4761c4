"""A computed cube as xarray has it."""

from typing import Any

import cftime
import numpy as np
import xarray as xr

from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.instant import Instant


def is_dated(dimension: Dimension) -> bool:
    return all(isinstance(label, Instant) for label in dimension.labels)


def data_array(cube: Cube, values: np.ndarray) -> xr.DataArray:
    coordinates = {dimension.name: _coordinates(dimension) for dimension in cube.dimensions}
    return xr.DataArray(values, coordinates, cube.names)


def _coordinates(dimension: Dimension) -> Any:
    if is_dated(dimension):
        return [cftime.datetime(**label._asdict(), calendar=dimension.calendar) for label in dimension.labels]
    return np.array(dimension.plain_labels())
