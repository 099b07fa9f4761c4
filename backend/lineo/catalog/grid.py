"""The grid on which some layers are loaded."""

from collections.abc import Iterable
from dataclasses import replace

from lineo.sources.layer import Layer
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.grid import covering


def common_grid(layers: Iterable[Layer]) -> tuple[Dimension, Dimension]:
    """North up, on the pixels of the finest layer, and large enough for them all."""
    grids = list(dict.fromkeys((layer.y, layer.x) for layer in layers))
    y, x = min(grids, key=lambda grid: grid[0].pixel_size() * grid[1].pixel_size())
    ys, xs = (dict.fromkeys(axes) for axes in zip(*grids, strict=True))
    return covering(_facing(y, -1), ys), covering(_facing(x, 1), xs)


def _facing(axis: Dimension, direction: int) -> Dimension:
    if (axis.step or axis.labels[-1] - axis.labels[0]) * direction >= 0:
        return axis
    step = None if axis.step is None else -axis.step
    return replace(axis, labels=axis.labels[::-1], step=step, chunk_offset=-len(axis) % axis.chunk)
