"""Evaluates a product's graph once, for all its area and dates, and reads no pixel."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lineo.catalog.collection import Collection
from lineo.catalog.grid import Grid, Zone, joint_bounds, joint_grid
from lineo.catalog.part import Damage, Part
from lineo.engine.evaluate import UNKNOWN, Evaluator, Scope
from lineo.engine.execute import Order
from lineo.engine.load import Loader
from lineo.engine.monitor import Monitor
from lineo.engine.plan import plan
from lineo.engine.trace import Trace
from lineo.engine.workspace import Workspace
from lineo.formats.geotiff import GEOTIFF
from lineo.graph.flow import inputs
from lineo.graph.model import Graph, Node
from lineo.graph.parse import own_signature
from lineo.production.grids import Squares, Tiling
from lineo.production.outlines import metres
from lineo.production.traits import untileable
from lineo.sources.reading import Reading
from lineo_processes.backend import Loaded, Selection, Unknown
from lineo_processes.cubes.centres import Centres
from lineo_processes.cubes.cube import Cube, current_node
from lineo_processes.cubes.dimension import Dimension, same_crs
from lineo_processes.cubes.instant import Instant
from lineo_processes.cubes.region import Region, hull, union
from lineo_processes.errors import OpenEOError
from lineo_processes.warping.target import bounds_in

# On which files in several CRS meet for H3. The first would tear a cell that lies across 180 degrees.
_EQUAL_AREA, _DEGREES = Squares("EPSG:6933", 1, 1), Squares("EPSG:4326", 1, 1)


@dataclass(eq=False)
class Load:
    """A node that loads a raster."""

    node: str
    collection: str
    selection: Selection
    damage: Sequence[Damage]
    is_series: bool  # its collection has several dates
    parts: list[Part] = field(default_factory=list)
    zones: list[Zone] = field(default_factory=list)  # of the parts
    cube: Cube | None = None
    needed: Region | None = None  # of the cube, for the whole result
    dates: Sequence[Instant] = ()  # within its own extent
    halo: int = 0  # in pixels

    @property
    def grid(self) -> Grid:
        assert self.cube
        return self.cube.grid

    @property
    def area(self) -> Grid:
        assert self.needed
        return self.grid[0].select(hull(self.needed[-2])), self.grid[1].select(hull(self.needed[-1]))


@dataclass(frozen=True)
class Survey:
    loads: list[Load]
    result: Cube | None  # unless only its pixels can tell, as after a UDF
    workspace: Workspace
    extents: dict[str, Any]  # of each filter_temporal
    filtered: set[Instant] | None  # the dates that filters let through to the result, if all must pass one


def survey(order: Order, graph: Graph, grid: Tiling, reading: Reading, monitor: Monitor) -> Survey:
    workspace, trace = _Surveyor(grid, order.catalog, reading, monitor), _Values()
    signature = own_signature(order.process, graph)
    signature.check_known(order.parameters)
    parameters = signature.defaults | order.parameters
    for fault in workspace.udfs.faults(graph, parameters):
        raise fault
    evaluator = _Watching(workspace, trace, monitor, {})
    result = evaluator.graph(graph, parameters)
    if sum(node.process_id == "save_result" and not node.passes_on for node in graph.walk()) > 1:
        raise untileable(
            None, "it saves several results, and a product is one cube. Join them with merge_cubes"
        )
    for save in workspace.saves:
        result = save.data
        if save.format is not GEOTIFF:
            monitor.log("warning", f"A product is written as GeoTIFF, and not as {save.format.name}.")
    if result is not UNKNOWN:
        if not (isinstance(result, Cube) and result.is_raster and result.grid[1].crs):
            raise untileable(graph.result, "its result is no raster on a map")
        if not all(result.whole):
            raise OpenEOError("DataCubeEmpty", "A filter has left nothing of the result.", graph.result)
        if not (isinstance(grid, Squares) or all(axis.step for axis in result.grid)):
            raise untileable(None, "H3 keeps its pixels, which are unevenly spaced. Add resample_spatial")
    loads = list(workspace.loads.values())
    _trace_back(_last_known(graph, trace.cubes) if result is UNKNOWN else [result], loads)
    for load in loads:
        load.dates = dates_of(trace.cubes[load.node])
        if not load.needed:  # its labels still count
            _trace_back([trace.cubes[load.node]], loads)
    filtered = _filtered(graph, trace.cubes, {load.node for load in loads if load.is_series})
    return Survey(loads, None if result is UNKNOWN else result, workspace, evaluator.extents, filtered)


def dates_of(cube: Cube) -> list[Instant]:
    labels = (label for each in cube.dimensions if each.type == "temporal" for label in each.labels)
    return [label for label in labels if isinstance(label, Instant)]


def _filtered(graph: Graph, cubes: dict[str, Cube], series: set[str]) -> set[Instant] | None:
    taken, filters = inputs(graph), {node.id for node in graph.walk() if node.process_id == "filter_temporal"}
    stack, seen, dates = [graph.result], {graph.result}, set[Instant]()
    while stack:
        if (node := stack.pop()) in series:
            return None
        if node in filters and node in cubes:
            dates.update(dates_of(cubes[node]))
        else:
            stack += set(taken[node]) - seen
            seen.update(taken[node])
    return dates if filters & seen else None


@dataclass
class _Watching(Evaluator):
    extents: dict[str, Any] = field(default_factory=dict)

    def node(self, node: Node, values: Scope, parameters: Scope) -> Any:
        value = super().node(node, values, parameters)
        if node.process_id == "filter_temporal" and not node.call:
            with suppress(Unknown):
                self.extents[node.id] = self._resolve(node.arguments["extent"], values, parameters)
        return value


class _Values(Trace):
    def __init__(self) -> None:
        super().__init__()
        self.cubes: dict[str, Cube] = {}

    def produced(self, node: str, value: Any, pending: bool) -> None:
        if isinstance(value, Cube):
            self.cubes[node] = value


def _last_known(graph: Graph, cubes: dict[str, Cube]) -> list[Cube]:
    taken = inputs(graph)
    wanted = {each for node in graph.walk() if node.id not in cubes for each in taken[node.id]}
    return [cube for node, cube in cubes.items() if node in wanted]


def _trace_back(results: list[Cube], loads: list[Load]) -> None:
    """The engine's plan for the whole tells what each load must give, and that for one pixel its halo."""
    by_cube = {load.cube: load for load in loads}
    for result in (each for each in results if all(each.whole)):
        for step in plan(result, result.whole):
            if (load := by_cube.get(step.cube)) and all(step.region):
                load.needed = union([step.region, load.needed or step.region])
        pairs = zip(result.dimensions, result.whole, strict=True)
        pixel = tuple(along[len(along) // 2 :][:1] if each.axis else along for each, along in pairs)
        for step in plan(result, pixel):
            if (load := by_cube.get(step.cube)) and all(step.region):
                load.halo = max(load.halo, *(len(hull(along)) - 1 for along in step.region[-2:]))


class _Surveyor(Workspace):
    def __init__(self, grid: Tiling, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._grid = grid
        self.loads: dict[str, Load] = {}

    def _load(self, found: Collection, selection: Selection, kind: Callable[..., Loader] = Loader) -> Loaded:
        if found.table:
            return super()._load(found, selection)
        if (node := current_node.get() or "") in self.loads:
            raise untileable(node, "it loads data inside a loop")
        load = Load(node, found.id, selection, found.damage, len(found.t or ()) > 1)
        # A damaged file fails the tasks of its period, and not the plan.
        loaded = super()._load(
            replace(found, damage=()), selection, partial(_Noting, load=load, to=self._grid)
        )
        if loaded.cube:
            load.cube, self.loads[node] = loaded.cube, load
        return loaded


@dataclass(kw_only=True)
class _Noting(Loader):
    load: Load
    to: Tiling

    def parts(self, bands: Dimension, selection: Selection) -> list[Part]:
        self.load.parts = super().parts(bands, selection)
        return self.load.parts

    def grid(self, found: Sequence[Zone], selection: Selection) -> Grid:
        """No UTM zone can hold a continent, so files in several CRS meet in that of the product."""
        self.load.zones = list(found)
        if not all(zone.grid[1].crs for zone in found):
            raise untileable(self.load.node, "its data has no coordinate reference system")
        if len(found) == 1:
            return found[0].grid
        west, _, east, _ = joint_bounds(found) or (0, 0, 0, 0)
        is_across = not -180 < west < east < 180
        to = self.to if isinstance(self.to, Squares) else _DEGREES if is_across else _EQUAL_AREA
        finest = min(zone.resolution for zone in found)
        for zone in found:
            if zone.resolution <= 1.01 * finest and same_crs(zone.grid[1].crs, to.crs):
                return joint_grid(zone, found)
        size = finest / metres(to.crs)
        size = to.resolution if math.isclose(size, to.resolution, rel_tol=0.01) else size
        wests, souths, easts, norths = zip(*(bounds_in(*zone.grid, to.crs) for zone in found), strict=True)
        if to.crs.is_geographic and is_across:
            wests, easts = (-180,), (180,)
            size = 180 / math.ceil(180 / size - 1e-6)  # so that the pixels go round
        return _axis(to, "y", -size, max(norths), min(souths)), _axis(to, "x", size, min(wests), max(easts))


def _axis(grid: Squares, name: str, step: float, start: float, stop: float) -> Dimension:
    origin = grid.origin[name == "y"]
    pixels = range(math.floor((start - origin) / step + 1e-6), math.ceil((stop - origin) / step - 1e-6))
    return Dimension(name, "spatial", Centres(origin, step, pixels), name, grid.crs, step)
