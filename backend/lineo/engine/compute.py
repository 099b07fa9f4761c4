"""Computes a lazy cube, with one dask task for each block.

As a rule a block goes from the files to the result by itself. Three kinds of cube are computed ahead and
staged: a reduction over space, which one block would need whole planes for; a source whose chunks cut
across the blocks, which each would decode again; and what several results have in common.
"""

import itertools
import math
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lineo import parallel
from lineo.engine import chunks
from lineo.engine.ahead import Ahead
from lineo.engine.block import compute_strips
from lineo.engine.fusion.chain import Fusion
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
    return _Computation(trace, tuning, scratch).result(cube, monitor)


def compute_all(
    cubes: Sequence[Cube], trace: Trace, monitor: Monitor, tuning: Tuning, scratch: Path
) -> Iterator[np.ndarray]:
    """One after the other, with what they share computed once."""
    computation = _Computation(trace, tuning, scratch)
    shared = computation.shared(cubes) if tuning.merge_twins and len(cubes) > 1 else {}
    parts = (monitor.part(done, len(shared) + len(cubes)) for done in itertools.count())
    for cube, region in shared.items():
        computation.stage(cube, region, next(parts))
    for cube in cubes:
        yield computation.result(cube, next(parts))


class _Computation:
    def __init__(self, trace: Trace, tuning: Tuning, scratch: Path) -> None:
        self._trace, self._tuning, self._scratch = trace, tuning, scratch
        self._staged: Held = {}
        self._fusion = Fusion(tuning.fused_values, trace.fused)
        self._memory = tuning.staging_bytes  # that is left
        self._plan = partial(plan, pushdown=tuning.pushdown, staged=self._staged)

    def shared(self, cubes: Sequence[Cube]) -> dict[Cube, Region]:
        """The last cubes that several need, where the parts that they need overlap."""
        plans = [self._plan(cube, cube.whole) for cube in cubes if all(cube.whole)]
        users: dict[Cube, set[int]] = defaultdict(set)
        for index, step in ((index, step) for index, steps in enumerate(plans) for step in steps):
            users[step.cube].add(index)
        forks = {steps[-1].cube for steps in plans if len(users[steps[-1].cube]) > 1}
        for step in (step for steps in plans for step in steps):
            forks |= {source.cube for source, _ in step.inputs if users[source.cube] > users[step.cube]}
        needs = [
            _regions(step for step in steps if step.cube in forks and all(step.region)) for steps in plans
        ]
        joint = _regions(step for steps in plans for step in steps if step.cube in forks and all(step.region))
        shared = {
            cube: region
            for cube, region in joint.items()
            if 1.25 * size(region) < sum(size(each[cube]) for each in needs if cube in each)
        }
        return shared if self._has_room(shared) else {}

    def stage(self, cube: Cube, region: Region, monitor: Monitor) -> None:
        self._staged[cube] = self.result(_part(cube, region), monitor), region

    def result(self, cube: Cube, monitor: Monitor) -> np.ndarray:
        if cube in self._staged and self._staged[cube][1] == cube.whole:
            return self._staged[cube][0]
        if not all(cube.whole):
            return np.empty(shape(cube.whole), cube.dtype)
        steps = self._plan(cube, cube.whole)
        summaries = _regions(filter(_reduces_space, steps[:-1]))
        targets = [_part(summary, region) for summary, region in summaries.items()]
        crossing = {source for target in (*targets, cube) for source in self._crossing_sources(target)}
        sources = _regions(step for step in steps if step.reads and step.cube in crossing)
        stages = (sources if self._has_room(sources) else {}) | summaries
        for done, (stage, region) in enumerate(stages.items()):
            values = self._compute(_part(stage, region), monitor.part(done, len(stages) + 1))
            self._staged[stage] = values, region
        return self._compute(cube, monitor.part(len(stages), len(stages) + 1))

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
                    for strip, values in compute_strips(plans, self._fusion, work, advance):
                        result[tuple(slice(along[0], along[-1] + 1) for along in strip)] = values
            finally:
                self._trace.add_work(work)

        ahead = Ahead(blocks, planner)
        parallel.each(lambda _: task(ahead.next_block()), blocks, self._tuning.threads)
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
