"""Calls each node's process. No pixel is read here: processes only build lazy cubes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lineo.engine.monitor import Monitor
from lineo.engine.trace import Trace
from lineo.graph.model import Graph, Node, Parameter, Reference, leaves
from lineo_processes.backend import Backend
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.series import Series
from lineo_processes.errors import OpenEOError
from lineo_processes.families import PROCESSES
from lineo_processes.limits import check_size

PARAMETER_MISSING = "ProcessParameterMissing"


@dataclass(frozen=True)
class Evaluator:
    backend: Backend
    trace: Trace
    monitor: Monitor
    twins: Mapping[str, str]

    def graph(self, graph: Graph, parameters: Mapping[str, Any]) -> Any:
        values: dict[str, Any] = {}
        for node in graph.nodes:
            values[node.id] = self.node(node, values, parameters)
        return values[graph.result]

    def node(self, node: Node, values: Mapping[str, Any], parameters: Mapping[str, Any]) -> Any:
        if node.id in self.twins:
            return values[self.twins[node.id]]
        self.monitor.check()
        process = PROCESSES[node.process_id]
        with self.trace.at(node.id):
            arguments = self._resolve(node.arguments, values, parameters)
            value = process(arguments, self.backend)
            check_size(value)
        pending = not process.pure or any(isinstance(leaf, Cube | Series) for leaf in leaves(value))
        self.trace.produced(node.id, value, pending)
        return value

    def _resolve(self, value: Any, values: Mapping[str, Any], parameters: Mapping[str, Any]) -> Any:
        match value:
            case Reference(node):
                return values[node]
            case Parameter(name) if name in parameters:
                return parameters[name]
            case Parameter(name):
                raise OpenEOError(PARAMETER_MISSING, f"The parameter '{name}' has no value and no default.")
            case Graph():
                return _Callback(self, value, parameters)
            case list():
                return [self._resolve(item, values, parameters) for item in value]
            case dict():
                return {key: self._resolve(item, values, parameters) for key, item in value.items()}
        return value


@dataclass(frozen=True, eq=False)
class _Callback:
    evaluator: Evaluator
    graph: Graph
    outer: Mapping[str, Any]

    @property
    def process_ids(self) -> tuple[str, ...]:
        return tuple(node.process_id for node in self.graph.walk())

    def __call__(self, /, **own: Any) -> Any:
        return self.evaluator.graph(self.graph, {**self.outer, **own})
