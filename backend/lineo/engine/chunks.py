"""Cuts a result into blocks, and blocks into strips.

A block is one task: it reads what it needs from the files, once. A strip is a part of a block small
enough for every step's values to stay in the processor's cache. Both shapes are found the same way,
by halving along whichever dimension the plan says is cheapest. So a median over time keeps all dates
together, and a file's tile is not decoded twice, without a rule for either.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lineo.engine.plan import Step
from lineo.engine.tuning import Tuning
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import BATCHED, Dimension
from lineo_processes.cubes.region import Positions, Region, size

Shape = tuple[int, ...]
Planner = Callable[[Region], list[Step]]

_DECODING = 8  # decoding a value costs about as much as this many steps on it
_OPENING = 20_000  # and opening a file about as much as a step on this many values
_REPEATS = 1.9  # decoding a chunk this often costs more than staging it


class _Cost(NamedTuple):
    held: int  # values in memory
    work: float  # for each value of the result


def block_shape(cube: Cube, planner: Planner, tuning: Tuning) -> Shape:
    def sampled(shape: Shape) -> _Cost:
        region = _sample(cube, shape)
        steps = planner(region)
        sources = [step for step in steps if not step.inputs]
        reading = sum(_DECODING * _decoded(step) + _OPENING * _planes(step) for step in sources if step.reads)
        held = size(region) + sum(size(step.region) for step in sources)
        return _Cost(held, (reading + sum(size(step.region) for step in steps)) / size(region))

    def cost(shape: Shape) -> _Cost:
        """The sample may fall where little is read, as between polygons. A piece costs at least its share."""
        held, work = sampled(shape)
        share = size(_sample(cube, shape)) / size(_sample(cube, whole))
        return _Cost(max(held, int(total.held * share)), max(work, total.work))

    whole = tuple(map(len, cube.whole))
    total = sampled(whole)
    # Several blocks for each thread even out the load, but tiny ones are all overhead.
    ideal = min(tuning.block_values, max(total.held // (4 * tuning.threads), tuning.block_values // 16))
    return _halve(cube, whole, cost, ideal, tuning.most_values)


def strip_shape(cube: Cube, block: Shape, planner: Planner, tuning: Tuning) -> Shape:
    def cost(shape: Shape) -> _Cost:
        region = _sample(cube, shape)
        sizes = [size(step.region) for step in planner(region)]
        return _Cost(max(sizes), sum(sizes) / size(region))

    return _halve(cube, block, cost, tuning.strip_values, tuning.most_values // 16)


def decoded_repeatedly(cube: Cube, shape: Shape, planner: Planner) -> list[Cube]:
    """The sources whose chunks such blocks share, so that decoding them once beforehand costs less."""

    def decoded(region: Region) -> Counter[Cube]:
        totals: Counter[Cube] = Counter()
        for step in planner(region):
            if step.reads and any(dimension.chunk > 1 for dimension in step.cube.dimensions):
                totals[step.cube] += _decoded(step)
        return totals

    sample = _sample(cube, shape)
    whole = _sample(cube, tuple(map(len, cube.whole)))  # or its first batch
    once, count = decoded(whole), size(whole) / size(sample)
    return [source for source, values in decoded(sample).items() if values * count > _REPEATS * once[source]]


def _halve(cube: Cube, shape: Shape, cost: Callable[[Shape], _Cost], ideal: int, most: int) -> Shape:
    """Halve until `ideal` values are held, while that adds little work. Past `most`, whatever it adds."""
    now = start = cost(shape)
    while now.held > ideal:
        halves = [
            (*shape[:axis], _half(length, cube.dimensions[axis].chunk), *shape[axis + 1 :])
            for axis, length in enumerate(shape)
            if length > 1
        ]
        options = [(half, then) for half in halves if (then := cost(half)).held < 0.9 * now.held]
        if not options:
            break
        # Of the nearly cheapest, the outermost dimension: that keeps rows long.
        least = min(then.work for _, then in options)
        half, then = next(option for option in options if option[1].work <= 1.02 * least)
        if then.work > 1.25 * start.work and now.held <= most:
            break
        shape, now = half, then
    return shape


def _half(length: int, chunk: int) -> int:
    return math.ceil(length / chunk / 2) * chunk if length > chunk else math.ceil(length / 2)


def _sample(cube: Cube, shape: Shape) -> Region:
    """A typical piece of that shape: the longest, and of those the one nearest the middle."""

    def typical(dimension: Dimension, length: int) -> range:
        if dimension.type == BATCHED:
            return _cuts(dimension, length)[0]
        return max(
            _cuts(dimension, length), key=lambda cut: (len(cut), -abs(cut.start - len(dimension) // 2))
        )

    return tuple(map(typical, cube.dimensions, shape))


def _decoded(step: Step) -> int:
    """The values that are decoded to read a region, counting whole chunks."""
    return math.prod(map(_whole_chunks, step.cube.dimensions, step.region))


def _whole_chunks(dimension: Dimension, along: Positions) -> int:
    if dimension.chunk == 1 or not along:
        return len(along)
    first, last = ((end + dimension.chunk_offset) // dimension.chunk for end in (along[0], along[-1]))
    return (last - first + 1) * dimension.chunk


def _planes(step: Step) -> int:
    return math.prod(
        len(along) for each, along in zip(step.cube.dimensions, step.region, strict=True) if not each.axis
    )


def blocks(cube: Cube, shape: Shape) -> list[Region]:
    return list(itertools.product(*map(_cuts, cube.dimensions, shape)))


def _cuts(dimension: Dimension, length: int) -> list[range]:
    """Runs of at most `length` labels that break where the files' chunks do."""
    if dimension.type == BATCHED:
        breaks = np.flatnonzero(np.diff(dimension.coordinates)) + 1
        return list(itertools.starmap(range, itertools.pairwise([0, *breaks.tolist(), len(dimension)])))
    if length >= len(dimension):
        return [range(len(dimension))]
    period = max(length // dimension.chunk, 1) * dimension.chunk
    starts = range(-dimension.chunk_offset, len(dimension), period)
    spans = (range(max(start, 0), min(start + period, len(dimension))) for start in starts)
    return [cut for span in spans for cut in _runs(span, length)]


def strips(block: Region, shape: Shape) -> list[Region]:
    return list(itertools.product(*map(_runs, block, shape)))


def _runs(along: Positions, length: int) -> list:
    return [along[start : start + length] for start in range(0, len(along), length)]
