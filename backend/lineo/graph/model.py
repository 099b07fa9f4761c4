"""A parsed process graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Reference:
    node: str


@dataclass(frozen=True)
class Parameter:
    name: str


@dataclass(frozen=True)
class Node:
    id: str  # as submitted, and `parent/argument/child` inside a callback
    process_id: str
    namespace: str | None
    arguments: dict[str, Any]  # JSON, with References, Parameters and Graphs in it
    submitted: dict[str, Any]  # the same as they came
    parent: str | None  # the node whose callback this is in

    def holds(self, kind: type) -> list[Any]:
        """The References, Parameters or Graphs among the arguments."""
        return [value for value in leaves(self.arguments) if isinstance(value, kind)]


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]  # each after those that it refers to
    result: str

    def walk(self) -> Iterator[Node]:
        """Every node, each followed by those of its callbacks."""
        for node in self.nodes:
            yield node
            for callback in node.holds(Graph):
                yield from callback.walk()


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value
