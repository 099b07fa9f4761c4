"""Computes a lazy cube: one dask task for each block, which takes it through every step."""

import math
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lineo import parallel
from lineo.engine import chunks
from lineo.engine.monitor import Monitor
from lineo.engine.plan import Step, plan
from lineo.engine.trace import Trace, Work, blame
from lineo.engine.tuning import Tuning
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.region import Region, crop, shape, size, union
from lineo_processes.errors import OpenEOError

Held = dict[Cube, tuple[Region, np.ndarray]]

# Freeing one large array teaches glibc to keep arrays up to that size (mallopt(3), dynamic threshold).
# Otherwise each block and strip gets fresh pages from the system, which costs a tenth of a run.
np.empty(31 * 2**20, np.uint8)


class Computation:
    def __init__(self, trace: Trace, monitor: Monitor, tuning: Tuning, scratch: Path) -> None:
        self._trace, self._monitor, self._tuning, self._scratch = trace, monitor, tuning, scratch
        self._ready: Held = {}
        self._plan = partial(plan, pushdown=tuning.pushdown, ready=self._ready)

    def values(self, cube: Cube, progress: Callable[[float], None]) -> np.ndarray:
        """All of a cube, in memory or, if it is large, in a file mapped to memory."""
        stages = [*self._spatial_summaries(cube), cube]
        for done, stage in enumerate(stages):
            values = self._compute(stage, lambda share, done=done: progress((done + share) / len(stages)))  # type: ignore[misc]
            if stage is not cube:
                self._ready[stage] = stage.whole, values
        return values

    def _spatial_summaries(self, cube: Cube) -> list[Cube]:
        """Reductions over space that are spread over space again. Every block would repeat them."""
        summaries = {
            source.cube
            for step in self._plan(cube, cube.whole)
            for source, _ in step.inputs
            if source.inputs and _spatial(source.cube) < _spatial(step.cube)
        }
        return sorted(summaries, key=lambda summary: summary.serial)

    def _compute(self, cube: Cube, progress: Callable[[float], None]) -> np.ndarray:
        result = self._allocate(shape(cube.whole), cube.dtype)
        if not result.size:
            return result
        planner = partial(self._plan, cube)
        block_shape = chunks.block_shape(cube, planner, self._tuning)
        strip_shape = chunks.strip_shape(cube, block_shape, planner, self._tuning)
        blocks = chunks.blocks(cube, block_shape)
        self._monitor.log(
            "debug", f"{len(blocks)} blocks of {block_shape} along {cube.names}, in strips of {strip_shape}."
        )
        done = 0.0

        def advance(values: float) -> None:
            nonlocal done
            self._monitor.check()
            done += values
            progress(done / result.size)

        def task(block: Region) -> None:
            self._block(
                {strip: planner(strip) for strip in chunks.strips(block, strip_shape)}, result, advance
            )

        parallel.each(task, blocks, self._tuning.threads)
        return result

    def _allocate(self, size: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        length = math.prod(size) * dtype.itemsize
        if length <= self._tuning.staging_bytes:
            return np.empty(size, dtype)
        # Writing to a mapped file on a full disk kills the process, so look first.
        if length > (free := shutil.disk_usage(self._scratch).free):
            message = (
                f"The result needs {length / 1e9:.1f} GB of disk space, and {free / 1e9:.1f} GB is free."
            )
            raise OpenEOError("StorageQuotaExceeded", message)
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            return np.memmap(file, dtype, "w+", shape=size)

    def _block(
        self, plans: dict[Region, list[Step]], result: np.ndarray, advance: Callable[[float], None]
    ) -> None:
        work: Work = defaultdict(lambda: [0.0, 0.0])
        try:
            with np.errstate(all="ignore"):
                held = self._read_sources(plans, work)
                for strip, steps in plans.items():
                    block = _run(steps, held, work, partial(advance, size(strip) / len(steps)))
                    place = tuple(slice(along[0], along[-1] + 1) for along in strip)
                    result[place] = crop(block, steps[-1].region, strip)
        finally:
            self._trace.add_work(work)

    def _read_sources(self, plans: dict[Region, list[Step]], work: Work) -> Held:
        """Read each source once for all strips, unless the parts that they want lie far apart."""
        wanted: dict[Cube, set[Region]] = defaultdict(set)
        for step in (step for steps in plans.values() for step in steps):
            if not step.inputs and all(step.region) and step.cube not in self._ready:
                wanted[step.cube].add(step.region)
        held = dict(self._ready)
        for cube, regions in wanted.items():
            self._monitor.check()
            if size(region := union(regions)) <= 4 * sum(map(size, regions)):
                needs, read = cube.recipe(region)
                if not needs:
                    held[cube] = region, _timed(cube, read, (), work)
        return held


def _spatial(cube: Cube) -> int:
    return sum(dimension.axis is not None for dimension in cube.dimensions)


def _run(steps: list[Step], held: Held, work: Work, advance: Callable[[], None]) -> np.ndarray:
    values: dict[Step, np.ndarray] = {}
    for step in steps:
        advance()
        if step.cube in held and not step.inputs and all(step.region):
            region, block = held[step.cube]
            values[step] = crop(block, region, step.region)
            continue
        blocks = []
        for source, part in step.inputs:
            blocks.append(
                values[source] if part is source.region else crop(values[source], source.region, part)
            )
            source.uses -= 1
            if not source.uses:
                del values[source]
        values[step] = _timed(step.cube, step.compute, blocks, work)
    return values[steps[-1]]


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
