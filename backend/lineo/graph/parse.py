"""From the JSON of a process to a Graph.

Of the upstream parser only the unflattener is used. The layers above it take exponential time on
shared nodes, lose nodes from long chains and turn text into dates.
"""

import sys
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
from openeo_pg_parser_networkx.utils import ProcessGraphUnflattener

from lineo.graph.model import Graph, Node, Parameter, Reference
from lineo_processes.errors import OpenEOError, listing
from lineo_processes.limits import MAX_NESTING

MAX_NODES = 10_000


def parse(process: Any) -> Graph:
    if not isinstance(process, dict) or not isinstance(process.get("process_graph"), dict):
        raise OpenEOError("ProcessGraphMissing", "The process has no 'process_graph' object.")
    return _Parser(process["process_graph"], _Scope()).process()


def parameter_defaults(process: dict[str, Any]) -> dict[str, Any]:
    declared = process.get("parameters") or []
    if not isinstance(declared, list) or not all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in declared
    ):
        raise OpenEOError("ProcessInvalid", "'parameters' must be a list of objects that have a 'name'.")
    return {each["name"]: each["default"] for each in declared if "default" in each}


@dataclass(frozen=True)
class _Scope:
    parent: str | None = None
    prefix: str = ""
    depth: int = 0
    ids: set[str] = field(default_factory=set)  # of all scopes


class _Parser(ProcessGraphUnflattener):
    """Records references as edges instead of following them, so a long chain needs no recursion."""

    def __init__(self, flat_graph: dict[str, Any], scope: _Scope) -> None:
        super().__init__(flat_graph)
        self._scope = scope
        self._needs = nx.DiGraph()
        self._key = ""  # of the node in hand
        self._path: list[str] = []  # to the value in hand, from that node's arguments

    def process(self) -> Graph:
        for key in self._flat_graph:
            self._key = key
            self._needs.add_node(key)
            self.get_node(key)
        results = [key for key, node in self._flat_graph.items() if node.get("result") is True]
        if len(results) != 1:
            message = f'A process graph needs one node with "result": true. This one has {listing(results)}.'
            raise OpenEOError("ProcessGraphInvalid", message, self._scope.parent)
        if not nx.is_directed_acyclic_graph(self._needs):
            cycle = [start for start, _ in nx.find_cycle(self._needs)]
            self._key = cycle[0]
            raise self._invalid(f"It depends on itself, through {listing(cycle)}.")
        nodes = tuple(self.get_node(key) for key in nx.dfs_postorder_nodes(self._needs))
        return Graph(nodes, self._scope.prefix + results[0])

    def _process_node(self, node: Any) -> Node:
        scope, node_id = self._scope, self._scope.prefix + self._key
        if not isinstance(node, dict) or not isinstance(node.get("process_id"), str):
            raise self._invalid("A node must be an object with a 'process_id'.")
        arguments = node.get("arguments", {})
        if not isinstance(arguments, dict) or not isinstance(node.get("namespace"), str | None):
            raise self._invalid("Its 'arguments' must be an object, and its 'namespace' text or null.")
        if node_id in scope.ids:
            raise self._invalid("A node inside a callback has the same id.")
        scope.ids.add(node_id)
        if len(scope.ids) > MAX_NODES:
            raise OpenEOError(
                "ProcessGraphComplexity", f"The graph has more than {MAX_NODES:,} nodes, the limit."
            )
        parsed = {name: self._descend(name, value) for name, value in arguments.items()}
        return Node(node_id, node["process_id"], node.get("namespace"), parsed, arguments, scope.parent)

    def _descend(self, step: object, value: Any) -> Any:
        self._path.append(str(step))
        if self._scope.depth + len(self._path) > MAX_NESTING:
            raise self._invalid(
                f"Its arguments and callbacks are nested more than {MAX_NESTING} deep, the limit."
            )
        parsed = self._process_value(value)
        self._path.pop()
        return parsed

    def _process_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._descend(index, item) for index, item in enumerate(value)]
        if isinstance(value, int) and abs(value) > sys.float_info.max:
            raise self._invalid("It has a number that is too large to calculate with.")
        if not isinstance(value, dict):
            return value
        if "process_graph" in value:
            return self._callback(value["process_graph"])
        if not value.keys() & {"from_node", "from_parameter"}:
            return {key: self._descend(key, item) for key, item in value.items()}
        if not isinstance(value.get("from_node", value.get("from_parameter")), str):
            raise self._invalid("'from_node' and 'from_parameter' take a name.")
        return super()._process_value(value)

    def _resolve_from_node(self, key: str) -> Any:
        if key not in self._flat_graph:
            raise self._invalid(f"It refers to a node '{key}' that is not in the same process graph.")
        return self._flat_graph[key]

    def _process_from_node(self, key: str, node: Any) -> Reference:
        self._needs.add_edge(self._key, key)
        return Reference(self._scope.prefix + key)

    def _process_from_parameter(self, name: str) -> Parameter:
        return Parameter(name)

    def _callback(self, flat_graph: Any) -> Graph:
        if not isinstance(flat_graph, dict):
            raise self._invalid("A callback's 'process_graph' must be an object.")
        parent = self._scope.prefix + self._key
        prefix = "/".join([parent, *self._path, ""])
        scope = _Scope(parent, prefix, self._scope.depth + len(self._path), self._scope.ids)
        return _Parser(flat_graph, scope).process()

    def _invalid(self, message: str) -> OpenEOError:
        return OpenEOError("ProcessGraphInvalid", message, self._scope.prefix + self._key)
