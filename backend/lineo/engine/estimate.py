"""How large a run's results will be and how long it will take, by its plan. No pixel is read."""

from typing import Any

from lineo import formats
from lineo.engine import costs
from lineo.engine.evaluate import UNKNOWN, Evaluator
from lineo.engine.execute import Order
from lineo.engine.library import Library
from lineo.engine.monitor import Monitor
from lineo.engine.plan import plan
from lineo.engine.trace import Trace
from lineo.engine.workspace import Save, Workspace
from lineo.graph.check import faults
from lineo.graph.parse import own_signature, parse
from lineo.graph.twins import twins
from lineo.record import as_json
from lineo.sources.reading import Reading
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.region import size
from lineo_processes.errors import OpenEOError

# Fitted to the workloads in benchmarks/.
_STEP_SECONDS = 4e-10  # for one step on one value
_WRITING_SECONDS = 8e-9  # for one byte
_TEXT_BYTES = {"JSON": 20, "GeoJSON": 40, "CSV": 40}  # for one value, with its labels
_HEADER_BYTES = 10_000


def estimate(order: Order, monitor: Monitor) -> tuple[int, float]:
    """Bytes before compression, and seconds."""
    with Reading(access=order.access.including(*order.catalog.data)) as reading:
        saves = _saves(order, reading, monitor)
        nbytes = sum(map(_bytes, saves))
        work = sum(_work(save.data) for save in saves if isinstance(save.data, Cube))
    return nbytes, (work * _STEP_SECONDS + nbytes * _WRITING_SECONDS) / order.tuning.threads


def _saves(order: Order, reading: Reading, monitor: Monitor) -> list[Save]:
    graph = parse(order.process, Library(reading, monitor).find)
    for fault in faults(graph):
        raise fault
    workspace, trace = Workspace(order.catalog, reading, monitor), _Watch()
    evaluator = Evaluator(workspace, trace, monitor, twins(graph))
    result = evaluator.graph(graph, own_signature(order.process, graph).defaults)
    if trace.unknown:
        message = "There is no estimate: what this node gives is not known until it has run."
        raise OpenEOError("EstimateComplexity", message, trace.unknown[0])
    if not workspace.saves:
        workspace.save(result, formats.suitable(result).name, {})
    return workspace.saves


class _Watch(Trace):
    """Notes the nodes that a dry run cannot evaluate, such as a UDF."""

    def __init__(self) -> None:
        super().__init__()
        self.unknown: list[str] = []

    def produced(self, node: str, value: Any, pending: bool) -> None:
        if value is UNKNOWN:
            self.unknown.append(node)
        super().produced(node, value, pending)


def _bytes(save: Save) -> int:
    if not isinstance(save.data, Cube):
        return len(as_json(save.data)) if isinstance(save.data, str | int | float | None) else _HEADER_BYTES
    each = _TEXT_BYTES.get(save.format.name, save.data.encoding().dtype.itemsize)
    return _HEADER_BYTES + size(save.data.whole) * each


def _work(cube: Cube) -> int:
    """In steps on one value."""
    return sum(size(step.region) + step.reads * costs.reading(step) for step in plan(cube, cube.whole))
