"""Windows as data cubes. The callback runs on each, since a UDF or a filter may care where it lies.

The first window is evaluated at once, which gives the result's dimensions. The others are evaluated when a
block needs them.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lineo_processes.cubes.cube import Cube, Recipe
from lineo_processes.cubes.layout import broadcast, joint_dimensions
from lineo_processes.cubes.region import Region, as_array, crop, shape
from lineo_processes.cubes.windows import Tiling, extended
from lineo_processes.limits import SMALL_WINDOWS, check_window
from lineo_processes.neighborhoods.runner import Runner, Span
from lineo_processes.neighborhoods.sizes import Layout


def on_cubes(
    cube: Cube, layout: Layout, function: Callable[[Cube], Any], may_change: bool, focus: dict[str, int]
) -> Cube:
    """`may_change` lets the function change the dimensions that are not cut into windows."""
    padded, spans = cube, {}
    for own in cube.dimensions:
        if own.axis:  # all windows have one shape, as a neural network needs
            tiling = layout[own.name][0]
            tiling = tiling._replace(number=math.ceil(len(own) / tiling.size))
            padded = extended(padded, own.name, tiling.reach(range(tiling.number)))
            spans[own.name] = _spans([tiling], len(own), tiling.before, len(padded[own.name]))
        else:  # other labels cannot be made up
            spans[own.name] = _spans(layout[own.name], len(own), 0, len(own))
    _check(spans, [layout[each.name][0].size for each in cube.grid])
    cut = {name: along for name, along in spans.items() if cube[name].axis or len(along) > 1}
    first = tuple(along[focus.get(name, 0) // len(along[0].core)] for name, along in cut.items())
    runner = Runner(padded, tuple(cut), first, function, may_change)
    # Blocks follow chunks, so that no window is shared between two.
    tiled = [replace(cube[name], chunk=layout[name][0].size, chunk_offset=0) for name in cut]
    tiled = [each if each.axis else cube[each.name] for each in tiled]
    owners = [np.repeat(np.arange(len(along)), [len(span.core) for span in along]) for along in cut.values()]
    dimensions, free = (*runner.free, *tiled), len(runner.free)

    def recipe(region: Region) -> Recipe:
        touched = [
            [along[k] for k in np.unique(owner[as_array(wanted)])]
            for along, owner, wanted in zip(cut.values(), owners, region[free:], strict=True)
        ]
        reach = [range(along[0].reach.start, along[-1].reach.stop) for along in touched]
        needed = runner.region(reach)

        def compute(block: np.ndarray) -> np.ndarray:
            box = [range(along[0].core.start, along[-1].core.stop) for along in touched]
            result = np.empty(shape((*region[:free], *box)), runner.first.dtype)
            for window in itertools.product(*touched):
                values = runner.run(window, crop(block, needed, runner.region([s.reach for s in window])))
                cores = tuple(span.core for span in window)
                whole = (*map(range, values.shape[:free]), *cores)
                place = crop(result, (*region[:free], *box), (*region[:free], *cores))  # a view
                place[...] = crop(values, whole, (*region[:free], *cores))
            return crop(result, (*region[:free], *box), region)

        return Recipe([(padded, needed)], compute)

    result = Cube(dimensions, runner.first.dtype, recipe, runner.encodings)
    return broadcast(result, joint_dimensions(dimensions))


def _spans(tilings: list[Tiling], count: int, shift: int, padded: int) -> list[Span]:
    """Of a dimension with `count` labels, that is padded to `padded` with `shift` of them in front."""
    spans = []
    for tiling in tilings:
        for window in (range(k, k + 1) for k in range(tiling.number)):
            core, reach = tiling.cores(window), tiling.reach(window)
            core = range(core.start, min(core.stop, count))
            reach = range(max(reach.start + shift, 0), min(reach.stop + shift, padded))
            spans.append(Span(core, reach, core.start + shift - reach.start))
    return spans


def _check(spans: dict[str, list[Span]], sizes: list[int]) -> None:
    if math.prod(sizes) < 32 * 32:
        count = math.prod(map(len, spans.values()))
        reason = f"the child process would run on {count:,} small cubes. Take 32 x 32 pixels or more"
        SMALL_WINDOWS.check(count, "size", reason)
    reach = [max(len(span.reach) for span in along) for along in spans.values()]
    check_window(
        math.prod(reach), math.prod(max(len(span.core) for span in along) for along in spans.values())
    )
