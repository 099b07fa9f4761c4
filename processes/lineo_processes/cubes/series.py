"""Arrays inside callbacks.

A callback is evaluated once, not once for each pixel. Where the spec gives it a number it gets a cube,
and where the spec gives it an array it gets a Series. What it returns is then just another lazy cube.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lineo_processes.cubes.cube import Cube, Encoding, Recipe
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.layout import broadcast, concatenate, joint_dimensions, pick
from lineo_processes.cubes.pixelwise import Operand, as_cubes
from lineo_processes.cubes.region import Region, shape

_anonymous = itertools.count()


@dataclass(frozen=True, eq=False)
class Series:
    """One array for each pixel: the values of a cube along one of its dimensions."""

    cube: Cube
    name: str
    labeled: bool = True

    @property
    def dimension(self) -> Dimension:
        return self.cube[self.name]

    @property
    def others(self) -> tuple[Dimension, ...]:
        return tuple(dimension for dimension in self.cube.dimensions if dimension.name != self.name)

    def __len__(self) -> int:
        return len(self.dimension)


Array = Series | list[Operand]


def unlabeled(length: int, name: str | None = None) -> Dimension:
    """The dimension of an array without labels. Its name is one that no graph would use."""
    return Dimension(name or f"\0array {next(_anonymous)}", "other", tuple(range(length)))


def as_series(array: Array) -> Series:
    if isinstance(array, Series):
        return array
    elements = as_cubes(array or [None])
    one = unlabeled(1)
    dimensions = joint_dimensions([one], *(element.dimensions for element in elements))
    parts = [broadcast(element, dimensions) for element in elements]
    return Series(concatenate(parts, unlabeled(len(array), one.name)), one.name, labeled=False)


def collapse(
    series: Series,
    function: Callable[[np.ndarray], np.ndarray],
    into: Dimension | None = None,
    encodings: tuple[Encoding, ...] = (),
) -> Cube:
    """Apply `function` to a table with one column for each pixel's array.

    It returns one row, or one for each label of `into`.
    """
    cube, axis = series.cube, series.cube.axis(series.name)
    everything = cube.whole[axis]

    def recipe(region: Region) -> Recipe:
        pixels = region if into is None else region[1:]

        def compute(block: np.ndarray) -> np.ndarray:
            table = np.ascontiguousarray(np.moveaxis(block, axis, 0), cube.dtype)
            result = function(table.reshape(len(everything), np.prod(shape(pixels), dtype=int)))
            if into is not None and len(region[0]) < len(into):
                result = result[list(region[0])]
            return result.reshape(shape(region))

        return Recipe([(cube, (*pixels[:axis], everything, *pixels[axis:]))], compute)

    return Cube(series.others if into is None else (into, *series.others), cube.dtype, recipe, encodings)


def elements(array: Array) -> list[Operand]:
    if isinstance(array, list):
        return array
    return [pick(array.cube, array.name, position) for position in range(len(array))]
