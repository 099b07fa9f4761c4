"""Decides which stored process, if any, a node calls."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lineo.graph.model import Node, Reference
from lineo_processes.errors import OpenEOError
from lineo_processes.families import PROCESSES
from lineo_processes.limits import REPEATED_JSON

USER = "user"

# From a namespace and an id to a process, or None if there is none.
Lookup = Callable[[str, str], dict[str, Any] | None]


class Name(NamedTuple):
    namespace: str
    id: str


@dataclass
class Calls:
    """Those of one graph."""

    lookup: Lookup | None
    _sizes: dict[Name, int] = field(default_factory=dict)
    _repeated: int = 0

    def find(
        self, namespace: str | None, process_id: str, callers: tuple[Name, ...]
    ) -> tuple[Name, dict[str, Any]] | None:
        """With no namespace the user's process comes before the predefined one, as the API says."""
        name = Name(USER if namespace is None else namespace, process_id)
        if self.lookup is None or namespace == "backend":
            return None
        if name in callers:
            if namespace is None and process_id in PROCESSES:  # a stored `ndvi` may build on the real one
                return None
            chain = " calls ".join(f"'{each.id}'" for each in (*callers[callers.index(name) :], name))
            raise OpenEOError("ProcessGraphInvalid", f"A stored process may not call itself: {chain}.")
        if (process := self.lookup(*name)) is None:
            return None
        self._count(name, process)
        return name, process

    def _count(self, name: Name, process: dict[str, Any]) -> None:
        """A few nodes can hold a lot, which every call copies."""
        if name not in self._sizes:
            self._sizes[name] = len(json.dumps([process.get("process_graph"), process.get("parameters")]))
            return
        self._repeated += self._sizes[name]
        if self._repeated > REPEATED_JSON.value:
            raise REPEATED_JSON.exceeded("The calls of stored processes repeat too much JSON.")


def saved_once(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    """Clients put a save_result after a call, not knowing if the process ends in one. Theirs counts."""
    saved = [node.arguments.get("data") for node in nodes if _is_save(node)]
    ids = {each.node for each in saved if isinstance(each, Reference)}
    return tuple(_unsaved(node) if node.call and node.id in ids else node for node in nodes)


def _unsaved(node: Node) -> Node:
    if not node.call:
        return replace(node, passes_on=_is_save(node))
    body = node.call.body
    nodes = tuple(_unsaved(each) if each.id == body.result else each for each in body.nodes)
    return replace(node, call=replace(node.call, body=replace(body, nodes=nodes)))


def _is_save(node: Node) -> bool:
    return node.process_id == "save_result" and not node.call
