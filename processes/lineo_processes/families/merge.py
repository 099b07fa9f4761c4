"""merge_cubes: labels are paired by value, never by position."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.grid import nearest, on_one_lattice, resample
from lineo_processes.cubes.instant import Instant
from lineo_processes.cubes.layout import NOWHERE, broadcast, gather, joint_dimensions, take, with_dimension
from lineo_processes.errors import OpenEOError
from lineo_processes.families.callbacks import spread
from lineo_processes.registry import Callback, process


@process
def merge_cubes(cube1: Cube, cube2: Cube, overlap_resolver: Callback | None, context: Any) -> Cube:
    def resolve(x: Cube, y: Cube) -> Cube:
        if overlap_resolver is None:
            message = "The cubes overlap, so an 'overlap_resolver' must say how to combine their values."
            raise OpenEOError("OverlapResolverMissing", message)
        dimensions = joint_dimensions(x.dimensions, y.dimensions)
        return spread(overlap_resolver(x=x, y=y, context=context), dimensions, "overlap_resolver")

    if cube1.is_raster and cube2.is_raster:
        pairs = zip(cube1.grid, cube2.grid, strict=True)
        if not all(a.name == b.name and on_one_lattice(a, b) for a, b in pairs):
            cube2 = resample(cube2, *cube1.grid)
    united = {
        each.name: _unite(each, cube2[each.name]) for each in cube1.dimensions if each.name in cube2.names
    }
    dimensions = joint_dimensions(
        [united.get(each.name, each) for each in (*cube1.dimensions, *cube2.dimensions)]
    )
    return _merge(cube1, cube2, dimensions, resolve)


def _unite(a: Dimension, b: Dimension) -> Dimension:
    """The labels of both: sorted if they have an order of their own, or else those of `a` first."""
    if a.matches(b):
        return a
    if (a.type, a.axis, a.calendar) != (b.type, b.axis, b.calendar):
        message = f"'{a.name}' is not of the same type or calendar in both cubes."
        raise OpenEOError("IncompatibleDataCubes", message)
    if a.step is not None and on_one_lattice(a, b):
        start = round((b.labels[0] - a.labels[0]) / a.step)
        steps = np.arange(min(start, 0), max(len(a), start + len(b)))
        labels = tuple((a.labels[0] + steps * a.step).tolist())
        return replace(a, labels=labels, chunk_offset=int(a.chunk_offset + steps[0]) % a.chunk)
    both = list(dict.fromkeys(a.labels + b.labels))
    if a.axis or all(isinstance(label, Instant) for label in both):
        both.sort(reverse=a.axis == "y")
    return a.relabel(both)


def _places(own: Dimension, target: Dimension) -> np.ndarray:
    """For each of the target's labels, its position in `own`, or NOWHERE."""
    if own.step is not None and target.step is not None:
        return nearest(own, target.coordinates)
    found = (own.position(label) for label in target.labels)
    return np.array([NOWHERE if position is None else position for position in found], np.intp)


def _merge(
    a: Cube, b: Cube, dimensions: tuple[Dimension, ...], resolve: Callable[[Cube, Cube], Cube]
) -> Cube:
    """Split along one dimension in which the labels differ: only in a, in both, and only in b."""
    shared = (each for each in dimensions if each.name in a.names and each.name in b.names)
    along = next(
        (each for each in shared if not (a[each.name].matches(each) and b[each.name].matches(each))), None
    )
    if along is None:
        return broadcast(resolve(a, b), dimensions)
    name = along.name
    in_a, in_b = _places(a[name], along), _places(b[name], along)
    common = np.flatnonzero((in_a != NOWHERE) & (in_b != NOWHERE))
    picks = np.where(in_a != NOWHERE, in_a, np.where(in_b != NOWHERE, len(a[name]) + in_b, NOWHERE))
    parts = [_extend(a, dimensions, name), _extend(b, dimensions, name)]
    if len(common):
        x, y = take(a, name, in_a[common]), take(b, name, in_b[common])
        narrowed = tuple(x[name] if each is along else each for each in dimensions)
        parts.append(_merge(x, with_dimension(y, name, x[name]), narrowed, resolve))
        picks[common] = len(a[name]) + len(b[name]) + np.arange(len(common))
    return gather(parts, along, picks)


def _extend(cube: Cube, dimensions: tuple[Dimension, ...], but: str) -> Cube:
    """The cube with all labels of all dimensions but one, and no-data where it had none."""
    for target in dimensions:
        if target.name != but and target.name in cube.names and not cube[target.name].matches(target):
            cube = gather([cube], target, _places(cube[target.name], target))
    return broadcast(cube, [cube[but] if each.name == but else each for each in dimensions])
