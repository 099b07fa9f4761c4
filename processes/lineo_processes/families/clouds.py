"""A cloud mask from Sentinel-2's scene classification, by the method of VITO's back-end."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit

from lineo_processes.cubes.cube import BOOLEAN, Cube, Recipe
from lineo_processes.cubes.layout import take
from lineo_processes.cubes.pixelwise import pixelwise
from lineo_processes.cubes.region import Region, crop, hull, shape
from lineo_processes.cubes.windows import planar
from lineo_processes.errors import invalid, listing
from lineo_processes.families.masks import mask
from lineo_processes.registry import process

_LANE = 512  # pixels handled together, few enough that a kernel's rows stay in the cache


@process
def to_scl_dilation_mask(
    data: Cube,
    erosion_kernel_size: int,
    mask1_values: list[float],
    mask2_values: list[float],
    kernel1_size: int,
    kernel2_size: int,
    scl_band_name: str | None,
) -> Cube:
    erosion = _size(erosion_kernel_size, "erosion_kernel_size", most=101)
    small, large = _size(kernel1_size, "kernel1_size", 2001), _size(kernel2_size, "kernel2_size", 2001)
    classes = planar(_classification(data, scl_band_name))
    not_clear = pixelwise(lambda block: ~_is_among(block, mask1_values), [classes], promote=False)
    cloudy = pixelwise(lambda block: _is_among(block, mask2_values), [classes], promote=False)
    masks = [_grown(not_clear, erosion, small, 0.057), _grown(cloudy, erosion, large, 0.025)]
    return pixelwise(np.logical_or, masks, (BOOLEAN,), promote=False, dtype=np.dtype(np.float32))


@process
def mask_scl_dilation(
    data: Cube,
    erosion_kernel_size: int,
    mask1_values: list[float],
    mask2_values: list[float],
    kernel1_size: int,
    kernel2_size: int,
    scl_band_name: str | None,
) -> Cube:
    clouds = to_scl_dilation_mask(
        data, erosion_kernel_size, mask1_values, mask2_values, kernel1_size, kernel2_size, scl_band_name
    )
    return mask(data, clouds, None)


def _size(size: float, parameter: str, most: int) -> int:
    if size != 0 and not (0 < size <= most and size % 2 == 1):
        raise invalid(parameter, f"it must be 0, or an odd number up to {most}.")
    return int(size)


def _classification(data: Cube, name: str | None) -> Cube:
    if data.bands is None or len(data.bands) == 1:
        return data
    if not (found := data.bands.find(name := name or "SCL")):
        raise invalid(
            "data", f"it needs one band, or one named '{name}'. It has {listing(data.bands.labels)}."
        )
    return take(data, data.bands.name, found[:1])


def _is_among(block: np.ndarray, values: list[float]) -> np.ndarray:
    found = np.zeros(block.shape, bool)
    for value in set(values):
        found |= block == value
    return found


def _grown(mask: Cube, erosion: int, size: int, threshold: float) -> Cube:
    """Specks are eroded away. Then a pixel is masked if a Gaussian mean of the mask passes the threshold."""
    if not size:
        return mask
    if radius := erosion // 2:
        disc = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius
        mask = _filtered(mask, radius, True, partial(_eroded, disc=disc))
    bell = np.exp(-0.5 * ((np.arange(size) - size // 2) / (size / 6)) ** 2)
    weights = (bell / bell.sum()).astype(np.float32)
    return _filtered(mask, size // 2, False, partial(_blurred_above, weights=weights, threshold=threshold))


def _filtered(mask: Cube, reach: int, outside: bool, function: Callable[[np.ndarray], np.ndarray]) -> Cube:
    """`function` takes one plane with `reach` more pixels on every side."""

    def recipe(region: Region) -> Recipe:
        held = (*region[:-2], hull(region[-2]), hull(region[-1]))
        needed, margins = [], []
        for along, whole in zip(held[-2:], mask.whole[-2:], strict=True):
            start, stop = along[0] - reach, along[-1] + 1 + reach
            needed.append(range(max(start, 0), min(stop, len(whole))))
            margins.append((needed[-1].start - start, stop - needed[-1].stop))

        def compute(block: np.ndarray) -> np.ndarray:
            planes = block.astype(bool, copy=False).reshape(-1, *block.shape[-2:])
            result = np.stack([function(np.pad(each, margins, constant_values=outside)) for each in planes])
            return crop(result.reshape(shape(held)), held, region)

        return Recipe([(mask, (*region[:-2], *needed))], compute)

    return Cube(mask.dimensions, mask.dtype, recipe)


def _eroded(plane: np.ndarray, disc: np.ndarray) -> np.ndarray:
    height, width = np.subtract(plane.shape, len(disc) - 1)
    result = np.ones((height, width), bool)
    for row, column in np.argwhere(disc):
        result &= plane[row : row + height, column : column + width]
    return result


@njit(nogil=True, cache=True)
def _blurred_above(plane: np.ndarray, weights: np.ndarray, threshold: float) -> np.ndarray:
    """Down the columns and then along the rows. The weights are symmetric, so each serves two pixels."""
    reach = len(weights) // 2
    height, width = plane.shape[0] - 2 * reach, plane.shape[1] - 2 * reach
    result = np.zeros((height, width), np.bool_)
    flags = plane.view(np.uint8)
    line, sums = np.empty(plane.shape[1], np.float32), np.empty(_LANE, np.float32)
    for row in range(height):
        for pixel in range(len(line)):
            line[pixel] = weights[reach] * np.float32(flags[row + reach, pixel])
        for tap in range(reach):
            weight, above, below = weights[tap], flags[row + tap], flags[row + 2 * reach - tap]
            for pixel in range(len(line)):
                line[pixel] += weight * np.float32(np.uint8(above[pixel] + below[pixel]))
        for start in range(0, width, _LANE):
            count = min(_LANE, width - start)
            middle, target = line[start + reach :], result[row, start:]
            for pixel in range(count):
                sums[pixel] = weights[reach] * middle[pixel]
            for tap in range(reach):
                weight, left, right = weights[tap], line[start + tap :], line[start + 2 * reach - tap :]
                for pixel in range(count):
                    sums[pixel] += weight * (left[pixel] + right[pixel])
            for pixel in range(count):
                target[pixel] = sums[pixel] > threshold
    return result
