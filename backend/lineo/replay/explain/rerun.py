"""Evaluates a record's graph as a run does, and keeps what each node was given and gave."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lineo.engine.branches import Scope
from lineo.engine.evaluate import Evaluator
from lineo.engine.lazy_run import LazyRun
from lineo.engine.monitor import Monitor
from lineo.engine.order import Order
from lineo.engine.workspace import Hooks
from lineo.graph.model import Graph, Node, leaves
from lineo.sources.pieces import Piece
from lineo.sources.reading import Reading
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.series import Series

# These hand their callback the cube itself, so the nodes around a UDF in it can be followed.
_SEE_THROUGH = ("apply", "apply_dimension", "reduce_dimension")
_MASKS = ("mask", "mask_polygon")

Fetched = tuple[Piece, np.ndarray]


def cubes_in(value: Any) -> list[Cube]:
    found = (leaf.cube if isinstance(leaf, Series) else leaf for leaf in leaves(value))
    return [each for each in found if isinstance(each, Cube)]


@dataclass
class Seen:
    gave: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))  # each time, by node
    udfs: dict[Cube, tuple[str, list[Cube]]] = field(default_factory=dict)  # by result: the node and its data
    masks: set[Cube] = field(default_factory=set)
    fetched: list[Fetched] | None = None  # while somebody listens

    def hear(self, piece: Piece, stored: np.ndarray) -> None:
        if self.fetched is not None:
            self.fetched.append((piece, stored))


@dataclass
class _Watching(Evaluator):
    seen: Seen = field(default_factory=Seen)

    def node(self, node: Node, values: Scope, parameters: Scope) -> Any:
        value = super().node(node, values, parameters)
        if node.id in self.twins:
            return value
        self.seen.gave[node.id].append(value)
        if node.process_id in _MASKS and not node.call:
            self.seen.masks.update(cubes_in(value))
        elif _hides_udf(node):
            data = cubes_in(self._resolve(node.arguments.get("data"), values, parameters))
            self.seen.udfs |= {cube: (node.id, data) for cube in cubes_in(value) if cube not in data}
        return value


def _hides_udf(node: Node) -> bool:
    if node.call or node.process_id in _SEE_THROUGH:
        return False
    inside = (each for graph in node.graphs for each in graph.walk())
    return any(each.process_id == "run_udf" for each in (node, *inside))


class Rerun(LazyRun):
    """A run that stops before its results are computed."""

    def __init__(self, order: Order, monitor: Monitor, reading: Reading, scratch: Path) -> None:
        self.seen = Seen()
        super().__init__(order, monitor, reading, scratch, Hooks(watch=self.seen.hear))
        self.evaluate()

    def new_evaluator(self) -> Evaluator:
        return _Watching(self.workspace, self.trace, self.monitor, self.twins, seen=self.seen)

    def nodes(self, graph: Graph | None = None) -> Iterator[Node]:
        """In the order in which they get their values: a callback's before its node's."""
        for node in (graph or self.graph).nodes:
            for inner in node.graphs:
                yield from self.nodes(inner)
            yield node
