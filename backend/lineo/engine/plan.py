"""The backward pass: which regions of which cubes does one region of a result need?

This is where bands, dates and area are pushed down to the files, and where a cube that several others
need is computed once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush

import numpy as np

from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.region import Region, crop, holds, shape, size, union

Held = dict[Cube, tuple[np.ndarray, Region]]  # values that are at hand, with the region that they cover


@dataclass(slots=True, eq=False)
class Step:
    cube: Cube
    region: Region
    compute: Callable[..., np.ndarray]
    inputs: list[tuple["Step", Region]]  # each with the part of it that is wanted
    reads: bool = False  # it gets its values from no other step, as from a file
    uses: int = 0


def plan(cube: Cube, region: Region, pushdown: bool = True, staged: Held | None = None) -> list[Step]:
    """The steps in the order in which to run them. The last one holds `region`."""
    steps: list[Step] = []
    # By cube and region, the input slots that wait for it.
    requests: dict[Cube, dict[Region, list[tuple[list, int]]]] = {cube: {region: []}}
    queue = [(-cube.serial, cube)]
    while queue:  # newest first, so that all requests for a cube are in before its turn
        cube = heappop(queue)[1]
        wanted = requests.pop(cube)
        for region, served in _settle(list(wanted)) if pushdown else [(cube.whole, list(wanted))]:
            step, needs = _step(cube, region, staged or {})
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


def _step(cube: Cube, region: Region, staged: Held) -> tuple[Step, Sequence[tuple[Cube, Region]]]:
    """A step whose inputs are still to be filled in, and what they must be."""
    if not all(region):
        return Step(cube, region, partial(np.empty, shape(region), cube.dtype), []), ()
    if cube in staged and holds(staged[cube][1], region):
        return Step(cube, region, partial(crop, *staged[cube], region), []), ()
    needs, compute = cube.recipe(region)
    slots: list = [None] * len(needs)
    return Step(cube, region, compute, slots, reads=not needs), needs
