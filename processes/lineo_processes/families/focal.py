"""Operations on each pixel's surroundings."""

from dataclasses import replace
from typing import Any

import numpy as np

from lineo_processes import kernels
from lineo_processes.cubes.cube import Cube, Recipe
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.layout import NOWHERE, broadcast, gather
from lineo_processes.cubes.pixelwise import overwrite, pixelwise, working_dtype
from lineo_processes.cubes.region import Region, crop, hull, shape
from lineo_processes.errors import OpenEOError, invalid
from lineo_processes.registry import process

_NUMPY_BORDERS: dict[Any, Any] = {
    "replicate": "edge",
    "reflect": "symmetric",
    "reflect_pixel": "reflect",
    "wrap": "wrap",
}


@process
def apply_kernel(
    data: Cube, kernel: list[list[float]], factor: float, border: str | float, replace_invalid: float
) -> Cube:
    if len({len(row) for row in kernel}) > 1:
        raise invalid("kernel", "its rows differ in length.")
    if not {type(weight) for row in kernel for weight in row} <= {int, float}:
        raise invalid("kernel", "its weights must be numbers.")
    if len(kernel) % 2 == 0 or len(kernel[0]) % 2 == 0:
        raise OpenEOError("KernelDimensionsUneven", "A kernel needs an odd number of rows and of columns.")
    weights = np.array(kernel, np.float64)[::-1, ::-1].copy()  # a convolution mirrors its kernel
    lines = _separated(weights)
    y, x = data.grid
    dimensions = (*(each for each in data.dimensions if each.axis is None), y, x)
    dtype = working_dtype([data, replace_invalid])

    def valid(block: np.ndarray) -> np.ndarray:
        return overwrite(block, ~np.isfinite(block), replace_invalid, dtype)

    padded = broadcast(pixelwise(valid, [data], promote=False, dtype=dtype), dimensions)
    height, width = weights.shape
    padded = _pad(_pad(padded, y, height // 2, border), x, width // 2, border)

    def recipe(region: Region) -> Recipe:
        rows, columns = hull(region[-2]), hull(region[-1])
        window = (*region[:-2], rows, columns)
        halo = range(rows.start, rows.stop + height - 1), range(columns.start, columns.stop + width - 1)

        def convolve(block: np.ndarray) -> np.ndarray:
            planes = np.ascontiguousarray(block, np.float64 if lines else dtype).reshape(
                -1, *block.shape[-2:]
            )
            if lines:
                planes = kernels.correlate(planes, lines[0], 1.0)
            result = kernels.correlate(planes, lines[1] if lines else weights, float(factor))
            result = result.astype(dtype, copy=False)
            return crop(result.reshape(shape(window)), window, region)

        return Recipe([(padded, (*region[:-2], *halo))], convolve)

    return Cube(dimensions, dtype, recipe)


def _separated(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A column and a row whose product is a large kernel, as a box or a Gaussian has. Two passes then do."""
    down, across = np.unravel_index(np.abs(weights).argmax(), weights.shape)
    if weights.size < 4 * sum(weights.shape) or not 0 < abs(weights[down, across]) < np.inf:
        return None
    column, row = weights[:, [across]], weights[[down]] / weights[down, across]
    return (column.copy(), row) if np.allclose(column * row, weights, rtol=1e-14, atol=0) else None


def _pad(cube: Cube, dimension: Dimension, width: int, border: str | float) -> Cube:
    """The cube with `width` more pixels at both ends of a dimension."""
    if not width or not len(dimension):
        return cube
    own = np.arange(len(dimension))
    if isinstance(border, str):
        picks, fill = np.pad(own, width, _NUMPY_BORDERS[border]), np.nan
    else:
        picks, fill = np.pad(own, width, constant_values=NOWHERE), border
    return gather([cube], replace(dimension, labels=tuple(range(len(picks)))), picks, fill)
