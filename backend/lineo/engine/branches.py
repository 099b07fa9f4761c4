"""The order of evaluation, which leaves out the branch that an `if` does not take.

Published processes guard with `if` what would fail, or be saved, for some of their parameters.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from lineo.graph.model import Graph, Node, Parameter, Reference, leaves

Scope = Mapping[str, Any]


def needed(graph: Graph, twins: Mapping[str, str], values: Scope, parameters: Scope) -> Iterator[Node]:
    """Each node after those that it needs. The caller puts its value into `values` before going on."""
    if not any(map(_branches, graph.nodes)):
        yield from graph.nodes
        return
    nodes = {node.id: node for node in graph.nodes}
    used = {reference.node for node in graph.nodes for reference in node.holds(Reference)}
    stack = [node for node in reversed(graph.nodes) if node.id not in used or node.id == graph.result]
    while stack:
        node = stack[-1]
        needs = [twins[node.id]] if node.id in twins else _references(node, values, parameters)
        if node.id in values:
            stack.pop()
        elif lacking := [nodes[need] for need in needs if need not in values]:
            stack += reversed(lacking)
        else:
            yield node


def _references(node: Node, values: Scope, parameters: Scope) -> list[str]:
    condition = node.arguments.get("value")
    if _branches(node) and isinstance(condition, Reference) and condition.node not in values:
        return [condition.node]
    return [
        leaf.node for leaf in leaves(live_arguments(node, values, parameters)) if isinstance(leaf, Reference)
    ]


def live_arguments(node: Node, values: Scope, parameters: Scope) -> dict[str, Any]:
    """With null for the other branch, if the condition is a plain value and not one for each pixel."""
    if not _branches(node):
        return node.arguments
    condition = node.arguments.get("value")
    if isinstance(condition, Reference):
        condition = values[condition.node]
    elif isinstance(condition, Parameter):
        condition = parameters.get(condition.name, condition)
    if not isinstance(condition, bool | None):
        return node.arguments
    return node.arguments | {"reject" if condition else "accept": None}


def _branches(node: Node) -> bool:
    return node.process_id == "if" and not node.call
