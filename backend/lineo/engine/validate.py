"""Finds a process's faults without reading a pixel."""

from typing import Any

from lineo.catalog.folders import Catalog
from lineo.engine.evaluate import PARAMETER_MISSING, Evaluator
from lineo.engine.monitor import Monitor
from lineo.engine.trace import Trace
from lineo.engine.workspace import Workspace
from lineo.graph.check import faults
from lineo.graph.model import Graph, Reference
from lineo.graph.parse import parameter_defaults, parse
from lineo.sources.access import Access
from lineo.sources.reading import Reading
from lineo_processes.backend import Unknown
from lineo_processes.errors import OpenEOError


def validate(process: Any, catalog: Catalog, access: Access) -> list[OpenEOError]:
    """A parameter without a value is no fault. What depends on one, or on a faulty node, is passed over."""
    try:
        graph, parameters = parse(process), parameter_defaults(process)
    except OpenEOError as error:
        return [error]
    if errors := list(faults(graph)):
        return errors
    with Reading(access=access.including(*catalog.data)) as reading:
        return _evaluate(graph, parameters, Workspace(catalog, reading, Monitor()))


def _evaluate(graph: Graph, parameters: dict[str, Any], workspace: Workspace) -> list[OpenEOError]:
    if errors := list(workspace.udfs.faults(graph, parameters)):
        return errors
    evaluator = Evaluator(workspace, Trace(), Monitor(), twins={})
    values: dict[str, Any] = {}
    for node in graph.nodes:
        if all(reference.node in values for reference in node.holds(Reference)):
            try:
                values[node.id] = evaluator.node(node, values, parameters)
            except Unknown:
                continue
            except OpenEOError as error:
                errors.append(error)
    return [error for error in errors if error.code != PARAMETER_MISSING]
