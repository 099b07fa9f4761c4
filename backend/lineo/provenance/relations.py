"""A PROV-JSON document as records and the relations between them, for the picture and the crate."""

from collections import defaultdict
from typing import Any

from lineo.provenance.recorded import Attributes, plain

RUN = "run:run"


class Relations:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self.activities, self.entities, self.agents = (
            {key: plain(each) for key, each in document[section].items()}
            for section in ("activity", "entity", "agent")
        )
        self.run = self.activities[RUN]
        self.steps: dict[str, Attributes] = {
            key: each for key, each in self.activities.items() if "node_id" in each
        }
        self.inside: dict[str, list[str]] = defaultdict(list)  # the steps of the run, or of a step
        for key in self.steps:
            self.inside[self.parent(key)].append(key)
        self.used = self.related("used", "activity", "entity")
        self.made = self.related("wasGeneratedBy", "activity", "entity")
        self.informants = self.related("wasInformedBy", "informed", "informant")
        self.members = self.related("hadMember", "collection", "entity")

    def parent(self, step: str) -> str:
        return self.steps[step]["provone:wasPartOf"]

    def related(self, relation: str, start: str, end: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        for each in self._document.get(relation, {}).values():
            found[each[f"prov:{start}"]].append(each[f"prov:{end}"])
        return found
