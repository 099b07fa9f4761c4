"""The backward pass: which regions of which cubes does one region of a result need?

This is where bands, dates and area are pushed down to the files, and where a cube that several others
need is computed once.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush

import numpy as np

from lineo_processes.cubes.cube import Cube, Recipe
from lineo_processes.cubes.region import Region, shape, size, union


@dataclass(slots=True, eq=False)
class Step:
    cube: Cube
    region: Region
    compute: Callable[..., np.ndarray]
    inputs: list[tuple["Step", Region]]  # each with the part of it that is wanted
    uses: int = 0


def plan(cube: Cube, region: Region, pushdown: bool = True, ready: Container[Cube] = ()) -> list[Step]:
    """The steps in the order in which to run them. The last one holds `region`.

    A step without inputs is a source. Cubes that are `ready` count as sources too.
    """
    steps: list[Step] = []
    # By cube and region, the input slots that wait for it.
    requests: dict[Cube, dict[Region, list[tuple[list, int]]]] = {cube: {region: []}}
    queue = [(-cube.serial, cube)]
    while queue:  # newest first, so that all requests for a cube are in before its turn
        cube = heappop(queue)[1]
        wanted = requests.pop(cube)
        for region, served in _settle(list(wanted)) if pushdown else [(cube.whole, list(wanted))]:
            needs, compute = _recipe(cube, region, ready)
            step = Step(cube, region, compute, [None] * len(needs))  # type: ignore[list-item]
            steps.append(step)
            for part in served:
                for inputs, slot in wanted[part]:
                    inputs[slot] = step, part
                    step.uses += 1
            for slot, (need, part) in enumerate(needs):
                if need not in requests:
                    requests[need] = {}
                    heappush(queue, (-need.serial, need))
                requests[need].setdefault(part, []).append((step.inputs, slot))
    return steps[::-1]


def _settle(regions: list[Region]) -> list[tuple[Region, list[Region]]]:
    """Overlapping regions are computed as one. Others, such as two bands, need no copy if kept apart."""
    if len(regions) > 1 and size(joint := union(regions)) < sum(map(size, regions)):
        return [(joint, regions)]
    return [(region, [region]) for region in regions]


def _recipe(cube: Cube, region: Region, ready: Container[Cube]) -> Recipe:
    if cube in ready or not all(region):
        return Recipe((), partial(np.empty, shape(region), cube.dtype))
    return cube.recipe(region)
