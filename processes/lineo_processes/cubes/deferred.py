"""Cubes that a function makes of whole other cubes: each once, and only if it is needed.

Their values lie end to end on the pages of one cube with no spatial axis. The engine computes such a cube
ahead, a batch to a task, and keeps it in memory or on disk.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lineo_processes.cubes.cube import Cube, Recipe
from lineo_processes.cubes.dimension import BATCHED, Dimension
from lineo_processes.cubes.region import Region, as_array, crop, positions

_PAGE = 1024


def deferred(
    function: Callable[[Cube, np.ndarray], np.ndarray],
    inputs: Sequence[Cube],
    outputs: Sequence[tuple[Dimension, ...]],
    dtype: np.dtype,
) -> list[Cube]:
    """`function` takes an input and its values, and gives values with the dimensions in `outputs`."""
    lengths = [math.ceil(math.prod(map(len, dimensions)) / _PAGE) for dimensions in outputs]
    owners, starts = np.repeat(np.arange(len(inputs)), lengths), np.cumsum([0, *lengths]).tolist()

    def recipe(region: Region) -> Recipe:
        jobs = np.unique(owners[as_array(region[0])]).tolist()

        def compute(*blocks: np.ndarray) -> np.ndarray:
            pages = [
                np.resize(function(inputs[job], block), (lengths[job], _PAGE))
                for job, block in zip(jobs, blocks, strict=True)
            ]
            held = positions(np.concatenate([np.arange(starts[job], starts[job + 1]) for job in jobs]))
            return crop(np.concatenate(pages), (held, range(_PAGE)), region)

        return Recipe([(inputs[job], inputs[job].whole) for job in jobs], compute)

    paged = Dimension("page", BATCHED, tuple(owners.tolist())), Dimension("place", BATCHED, (0,) * _PAGE)
    book = Cube(paged, dtype, recipe)
    return [_unfolded(book, range(*starts[job : job + 2]), each) for job, each in enumerate(outputs)]


def _unfolded(book: Cube, pages: range, dimensions: tuple[Dimension, ...]) -> Cube:
    lengths = tuple(map(len, dimensions))

    def recipe(region: Region) -> Recipe:
        def unfold(block: np.ndarray) -> np.ndarray:
            return crop(block.ravel()[: math.prod(lengths)].reshape(lengths), cube.whole, region)

        return Recipe([(book, (pages, range(_PAGE)))], unfold)

    cube = Cube(dimensions, book.dtype, recipe)
    return cube
