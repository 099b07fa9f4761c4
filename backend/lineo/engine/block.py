"""Computes one block: reads its sources, then takes strip after strip through every step."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lineo.engine.plan import Place, Step
from lineo.engine.trace import Work, blame
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.region import Region, crop, size, union

_Source = tuple[Cube, Place]


def compute_strips(
    plans: dict[Region, list[Step]], work: Work, advance: Callable[[float], None]
) -> Iterator[tuple[Region, np.ndarray]]:
    """Each strip with its values. `advance` hears of every step, and may raise to stop."""
    held = _read_sources(plans, work, advance)
    for strip, steps in plans.items():
        values: dict[Step, np.ndarray] = {}
        share = size(strip) / len(steps)
        for step in steps:
            advance(share)
            if step.reads and (step.cube, step.place) in held:
                values[step] = crop(*held[step.cube, step.place], step.region)
            else:
                values[step] = _timed(step.cube, step.compute, _take_inputs(step, values), work)
        yield strip, crop(values[steps[-1]], steps[-1].region, strip)


def _read_sources(
    plans: dict[Region, list[Step]], work: Work, advance: Callable[[float], None]
) -> dict[_Source, tuple[np.ndarray, Region]]:
    """Read each source once for all strips, unless the parts that they want lie far apart."""
    wanted: dict[_Source, set[Region]] = defaultdict(set)
    for step in (step for steps in plans.values() for step in steps if step.reads):
        wanted[step.cube, step.place].add(step.region)
    held = {}
    for (cube, place), regions in wanted.items():
        advance(0)
        if place is not None and len(regions) == len(plans) == 1:
            continue  # nothing shares it, so it can wait for its turn
        if size(region := union(regions)) <= 4 * sum(map(size, regions)):
            needs, read = cube.recipe(region)
            if not needs:
                held[cube, place] = _timed(cube, read, (), work), region
    return held


def _take_inputs(step: Step, values: dict[Step, np.ndarray]) -> list[np.ndarray]:
    """The blocks that a step needs. Those that no later step needs are let go."""
    blocks = []
    for source, part in step.inputs:
        block = values[source]
        blocks.append(block if part is source.region else crop(block, source.region, part))
        source.uses -= 1
        if not source.uses:
            del values[source]
    return blocks


def _timed(
    cube: Cube, compute: Callable[..., np.ndarray], blocks: Sequence[np.ndarray], work: Work
) -> np.ndarray:
    start = time.perf_counter()
    try:
        return compute(*blocks)
    except Exception as error:
        raise blame(error, cube.node) from error
    finally:
        tally = work[cube.node]
        tally[1] = time.perf_counter()
        tally[0] += tally[1] - start
