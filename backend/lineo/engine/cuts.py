"""The regions that a shape cuts a cube into."""

import itertools

import numpy as np

from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import BATCHED, Dimension
from lineo_processes.cubes.region import Positions, Region

Shape = tuple[int, ...]


def blocks(cube: Cube, shape: Shape, within: Region | None = None) -> list[Region]:
    return list(itertools.product(*map(_cuts, cube.dimensions, shape, within or cube.whole)))


def strips(block: Region, shape: Shape) -> list[Region]:
    return list(itertools.product(*map(_runs, block, shape)))


def typical(dimension: Dimension, length: int) -> range:
    """The longest cut, and of those the one nearest the middle. Of batches, the first."""
    if dimension.type == BATCHED:
        return _cuts(dimension, length, range(len(dimension)))[0]
    middle, reach = len(dimension) // 2, 2 * max(length, dimension.chunk)
    near = range(max(middle - reach, 0), min(middle + reach, len(dimension)))
    return max(_cuts(dimension, length, near), key=lambda cut: (len(cut), -abs(cut.start - middle)))


def _cuts(dimension: Dimension, length: int, within: Positions) -> list[range]:
    """Runs of at most `length` labels that break where the files' chunks do."""
    first, stop = within[0], within[-1] + 1
    if dimension.type == BATCHED:
        breaks = np.flatnonzero(np.diff(dimension.coordinates[first:stop])) + first + 1
        return list(itertools.starmap(range, itertools.pairwise([first, *breaks.tolist(), stop])))
    if length >= stop - first:
        return [range(first, stop)]
    period = max(length // dimension.chunk, 1) * dimension.chunk
    starts = range(first - (first + dimension.chunk_offset) % period, stop, period)
    spans = (range(max(start, first), min(start + period, stop)) for start in starts)
    return [cut for span in spans for cut in _runs(span, length)]


def _runs(along: Positions, length: int) -> list:
    return [along[start : start + length] for start in range(0, len(along), length)]
