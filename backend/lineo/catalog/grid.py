"""The grid on which some layers are loaded."""

import math
from collections.abc import Iterable
from dataclasses import replace

from lineo.sources.layer import Layer
from lineo_processes.cubes.dimension import PIXEL_TOLERANCE, Dimension, regular_axis


def common_grid(layers: Iterable[Layer]) -> tuple[Dimension, Dimension]:
    """North up, on the pixels of the finest layer, and large enough for them all."""
    grids = list(dict.fromkeys((layer.y, layer.x) for layer in layers))
    y, x = min(grids, key=lambda grid: grid[0].pixel_size() * grid[1].pixel_size())
    return _cover(_facing(y, -1), [grid[0] for grid in grids]), _cover(
        _facing(x, 1), [grid[1] for grid in grids]
    )


def _facing(axis: Dimension, direction: int) -> Dimension:
    if (axis.step or axis.labels[-1] - axis.labels[0]) * direction >= 0:
        return axis
    step = None if axis.step is None else -axis.step
    return replace(axis, labels=axis.labels[::-1], step=step, chunk_offset=-len(axis) % axis.chunk)


def _cover(axis: Dimension, others: list[Dimension]) -> Dimension:
    if axis.step is None:
        labels = sorted({label for other in others for label in other.labels}, reverse=axis.axis == "y")
        return axis if len(labels) == len(axis) else axis.relabel(labels)
    origin = axis.labels[0] - axis.step / 2
    reach = [(edge - origin) / axis.step for other in set(others) for edge in other.edges()]
    # To the last pixel whose centre is covered.
    start, stop = (
        math.ceil(min(reach) - 0.5 - PIXEL_TOLERANCE),
        math.floor(max(reach) + 0.5 - PIXEL_TOLERANCE),
    )
    if (start, stop) == (0, len(axis)):
        return axis
    grown = regular_axis(axis.name, origin + start * axis.step, axis.step, stop - start, axis.crs)
    return replace(grown, chunk=axis.chunk, chunk_offset=(axis.chunk_offset + start) % axis.chunk)
