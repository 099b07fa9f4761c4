"""Fills an array with a cube's values, with one task for each block."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np

from lineo import pages, parallel
from lineo.engine import chunks, costs, cuts
from lineo.engine.ahead import Ahead
from lineo.engine.block import compute_strips
from lineo.engine.fusion.chain import Fusion
from lineo.engine.monitor import Monitor
from lineo.engine.plan import Held, Step, plan
from lineo.engine.scratch import Scratch
from lineo.engine.trace import Trace, Work, blame
from lineo.engine.tuning import Tuning
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.layout import take
from lineo_processes.cubes.region import Region, as_array, shape, size, union
from lineo_processes.errors import OpenEOError


class Filler:
    def __init__(self, trace: Trace, tuning: Tuning, folder: Path) -> None:
        self._trace, self._tuning = trace, tuning
        self._fusion = Fusion(tuning.fused_values, trace.fused)
        self.scratch = Scratch(folder, tuning.kept_bytes)

    def plan(self, cube: Cube, staged: Held, region: Region) -> list[Step]:
        return plan(cube, region, pushdown=self._tuning.pushdown, staged=staged)

    def cutting(self, cube: Cube, staged: Held) -> chunks.Cutting:
        return chunks.cutting(cube, partial(self.plan, cube, staged), self._tuning, self.scratch.free // 2)

    def check_fits(self, cube: Cube, cutting: chunks.Cutting, staged: Held) -> None:
        if cutting.held <= self._tuning.memory:
            return
        steps = self.plan(cube, staged, tuple(map(cuts.typical, cube.dimensions, cutting.strip)))
        largest = max(reversed(steps), key=lambda step: sum(costs.nbytes(each) for each, _ in step.inputs))
        message = (
            f"The smallest piece that can be computed by itself needs {cutting.held / 1e6:,.0f} MB, and a "
            f"job may take {self._tuning.memory / 1e6:,.0f} MB. Give this process fewer pixels, dates or "
            "bands at once, or raise the memory setting (LINEO_MEMORY)."
        )
        raise blame(OpenEOError("ProcessGraphComplexity", message), largest.cube.node)

    def fill_whole(self, result: np.ndarray, cube: Cube, staged: Held, monitor: Monitor) -> None:
        self.check_fits(cube, cutting := self.cutting(cube, staged), staged)
        self.fill(result, cube, cutting, staged, monitor)

    def fill(
        self, result: np.ndarray, cube: Cube, cutting: chunks.Cutting, staged: Held, monitor: Monitor
    ) -> None:
        sections = cuts.blocks(cube, cutting.section) if cutting.staged else [cube.whole]
        for done, section in enumerate(sections):
            self._section(result, cube, section, cutting, dict(staged), monitor.part(done, len(sections)))

    def _section(
        self,
        result: np.ndarray,
        cube: Cube,
        section: Region,
        cutting: chunks.Cutting,
        staged: Held,
        monitor: Monitor,
    ) -> None:
        steps = self.plan(cube, staged, section) if cutting.staged else []
        sources = regions(step for step in steps if step.reads and step.cube in cutting.staged)
        if not self.has_room(sources):  # then decoding them again and again is slow, but works
            sources = {}
        # Memory that the blocks leave free serves them better than a file.
        fit = 1.25 * _bytes(sources) + cutting.threads * cutting.held <= self._tuning.working_bytes
        allocate = np.empty if fit else self.scratch.allocate
        for number, (source, region) in enumerate(sources.items()):
            values, piece = allocate(shape(region), source.dtype), part(source, region)
            direct = chunks.cutting(piece, partial(self.plan, piece, {}), self._tuning, disk=None)
            self.fill(values, piece, direct, {}, monitor.part(number, len(sources) + 1))
            staged[source] = values, region
        monitor, done = monitor.part(len(sources), len(sources) + 1), 0.0

        def advance(values: float) -> None:
            nonlocal done
            monitor.check()
            done += values
            monitor.progress(done / size(section))

        task = partial(self._block, result, cube, cutting, staged, advance)
        blocks = cuts.blocks(cube, cutting.block, section)
        ahead = Ahead(blocks, partial(self.plan, cube, staged), self._tuning.fetched_values)
        for block in filter(None, parallel.each(lambda _: task(ahead.next_block()), blocks, cutting.threads)):
            share = monitor.part(done, size(section), size(block))
            self.fill_whole(view(result, cube.whole, block), part(cube, block), staged, share)
            done += size(block)

    def has_room(self, cubes: dict[Cube, Region]) -> bool:
        return not cubes or _bytes(cubes) < self.scratch.free * 0.75

    def _block(
        self,
        result: np.ndarray,
        cube: Cube,
        cutting: chunks.Cutting,
        staged: Held,
        advance: Callable[[float], None],
        block: Region,
    ) -> Region | None:
        """A block that reads far more than the typical one is handed back, to be cut up by itself."""
        steps, strips = self.plan(cube, staged, block), cuts.strips(block, cutting.strip)
        room = max(self._tuning.working_bytes // cutting.threads, cutting.held)
        if block != cube.whole and sum(map(costs.source_bytes, costs.read_first(steps, len(strips)))) > room:
            return block
        # A file is read and written once for the block, since a strip is too thin a slice of it.
        loaded = _loaded(steps, staged)
        if len(strips) == 1 and not loaded:
            plans = {block: steps}
        else:
            plans = {strip: self.plan(cube, staged | loaded, strip) for strip in strips}
        target = view(result, cube.whole, block)
        values = np.empty(target.shape, target.dtype) if pages.is_mapped(result) else target
        work: Work = defaultdict(lambda: [0.0, 0.0])
        try:
            with np.errstate(all="ignore"):
                for strip, computed in compute_strips(plans, self._fusion, work, advance):
                    view(values, block, strip)[...] = computed
        finally:
            self._trace.add_work(work)
        if values is not target:
            pages.copy(target, values)
        return None


def _loaded(steps: list[Step], staged: Held) -> Held:
    """What the steps need of the cubes that are staged on disk, unless it is scattered."""
    stored = {source for source, (values, _) in staged.items() if pages.is_mapped(values)}
    steps = [step for step in steps if step.cube in stored and not (step.inputs or step.reads)]
    loaded: Held = {}
    for source, wanted in regions(steps).items():
        values, held = staged[source]
        window = view(values, held, wanted)
        if window.size <= 2 * sum(size(step.region) for step in steps if step.cube is source):
            region = tuple(have[place] for have, place in zip(held, _places(held, wanted), strict=True))
            loaded[source] = pages.resident(window), region
    return loaded


def regions(steps: Iterable[Step]) -> dict[Cube, Region]:
    """What the steps hold of each cube, oldest cube first."""
    parts = defaultdict(list)
    for step in sorted(steps, key=lambda step: step.cube.serial):
        if all(step.region):
            parts[step.cube].append(step.region)
    return {cube: union(regions) for cube, regions in parts.items()}


def part(cube: Cube, region: Region) -> Cube:
    for name, along in zip(cube.names, region, strict=True):
        cube = cube if len(along) == len(cube[name]) else take(cube, name, as_array(along))
    return cube


def _bytes(cubes: dict[Cube, Region]) -> int:
    return sum(size(region) * cube.dtype.itemsize for cube, region in cubes.items())


def _places(held: Region, wanted: Region) -> list[slice]:
    """From the first wanted position to the last."""
    pairs = zip(held, wanted, strict=True)
    return [slice(have.index(want[0]), have.index(want[-1]) + 1) for have, want in pairs]


def view(values: np.ndarray, held: Region, wanted: Region) -> np.ndarray:
    return values[tuple(_places(held, wanted))] if held else values
