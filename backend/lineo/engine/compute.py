"""Computes a lazy cube, with one dask task for each block.

As a rule a block goes from the files to the result by itself. Two kinds of cube are computed ahead and
staged: a reduction over space, which one block would need whole planes for, and a source whose chunks cut
across the blocks, which each would decode again.
"""

import math
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from lineo import parallel
from lineo.engine import chunks
from lineo.engine.block import compute_strips
from lineo.engine.monitor import Monitor
from lineo.engine.plan import Held, Step, plan
from lineo.engine.trace import Trace, Work
from lineo.engine.tuning import Tuning
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.layout import take
from lineo_processes.cubes.region import Region, as_array, shape, size, union
from lineo_processes.errors import OpenEOError

# Freeing one large array teaches glibc to keep arrays up to that size (mallopt(3), dynamic threshold).
# Otherwise each block and strip gets fresh pages from the system, which slows a run by a twentieth.
np.empty(31 * 2**20, np.uint8)


def compute(cube: Cube, trace: Trace, monitor: Monitor, tuning: Tuning, scratch: Path) -> np.ndarray:
    """All of a cube, in memory or, if it is large, in a file in `scratch` that is mapped to memory."""
    return _Computation(trace, monitor, tuning, scratch).result(cube)


class _Computation:
    def __init__(self, trace: Trace, monitor: Monitor, tuning: Tuning, scratch: Path) -> None:
        self._trace, self._monitor, self._tuning, self._scratch = trace, monitor, tuning, scratch
        self._staged: Held = {}
        self._memory = tuning.staging_bytes  # that is left
        self._plan = partial(plan, pushdown=tuning.pushdown, staged=self._staged)

    def result(self, cube: Cube) -> np.ndarray:
        if not all(cube.whole):
            return np.empty(shape(cube.whole), cube.dtype)
        steps = self._plan(cube, cube.whole)
        summaries = _regions(filter(_reduces_space, steps[:-1]))
        targets = [_part(summary, region) for summary, region in summaries.items()]
        crossing = {source for target in (*targets, cube) for source in self._crossing_sources(target)}
        sources = _regions(step for step in steps if step.reads and step.cube in crossing)
        stages = (sources if self._has_room(sources) else {}) | summaries
        for done, (stage, region) in enumerate(stages.items()):
            values = self._compute(_part(stage, region), self._monitor.part(done, len(stages) + 1))
            self._staged[stage] = values, region
        return self._compute(cube, self._monitor.part(len(stages), len(stages) + 1))

    def _crossing_sources(self, cube: Cube) -> list[Cube]:
        planner = partial(self._plan, cube)
        return chunks.decoded_repeatedly(cube, chunks.block_shape(cube, planner, self._tuning), planner)

    def _has_room(self, sources: dict[Cube, Region]) -> bool:
        """If not, decoding them again and again is slow, but works."""
        needed = sum(size(region) * cube.dtype.itemsize for cube, region in sources.items())
        return needed < shutil.disk_usage(self._scratch).free / 2

    def _compute(self, cube: Cube, monitor: Monitor) -> np.ndarray:
        result = self._allocate(shape(cube.whole), cube.dtype)
        planner = partial(self._plan, cube)
        block_shape = chunks.block_shape(cube, planner, self._tuning)
        strip_shape = chunks.strip_shape(cube, block_shape, planner, self._tuning)
        blocks = chunks.blocks(cube, block_shape)
        monitor.log(
            "debug", f"{len(blocks)} blocks of {block_shape} in {cube.names}, in strips of {strip_shape}."
        )
        done = 0.0

        def advance(values: float) -> None:
            nonlocal done
            monitor.check()
            done += values
            monitor.progress(done / result.size)

        def task(block: Region) -> None:
            plans = {strip: planner(strip) for strip in chunks.strips(block, strip_shape)}
            work: Work = defaultdict(lambda: [0.0, 0.0])
            try:
                with np.errstate(all="ignore"):
                    for strip, values in compute_strips(plans, work, advance):
                        result[tuple(slice(along[0], along[-1] + 1) for along in strip)] = values
            finally:
                self._trace.add_work(work)

        parallel.each(task, blocks, self._tuning.threads)
        return result

    def _allocate(self, lengths: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        needed = math.prod(lengths) * dtype.itemsize
        if needed <= self._memory:
            self._memory -= needed
            return np.empty(lengths, dtype)
        # Writing to a mapped file on a full disk kills the process, so look first.
        if needed > (free := shutil.disk_usage(self._scratch).free):
            message = f"The result needs {needed / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is free."
            raise OpenEOError("StorageQuotaExceeded", message)
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            return np.memmap(file, dtype, "w+", shape=lengths)


def _regions(steps: Iterable[Step]) -> dict[Cube, Region]:
    """What the steps hold of each cube, oldest cube first."""
    parts = defaultdict(list)
    for step in sorted(steps, key=lambda step: step.cube.serial):
        parts[step.cube].append(step.region)
    return {cube: union(regions) for cube, regions in parts.items()}


def _part(cube: Cube, region: Region) -> Cube:
    for name, along in zip(cube.names, region, strict=True):
        cube = cube if len(along) == len(cube[name]) else take(cube, name, as_array(along))
    return cube


def _reduces_space(step: Step) -> bool:
    def axes(cube: Cube) -> int:
        return sum(dimension.axis is not None for dimension in cube.dimensions)

    return any(axes(source.cube) > axes(step.cube) for source, _ in step.inputs)
