"""Writes PROV-JSON. The prov library takes ten times as long, as it checks each name of each record."""

import itertools
from collections import defaultdict
from datetime import datetime
from typing import Any

_PREFIXES = {"lineo": "urn:lineo:terms:", "provone": "https://purl.dataone.org/provone/2015/01/15/ontology#"}
# What each relation calls the records that it joins.
_ROLES = {
    "used": ("activity", "entity"),
    "wasGeneratedBy": ("entity", "activity"),
    "wasDerivedFrom": ("generatedEntity", "usedEntity"),
    "wasInformedBy": ("informed", "informant"),
    "wasAttributedTo": ("entity", "agent"),
    "wasAssociatedWith": ("activity", "agent", "plan"),
    "actedOnBehalfOf": ("delegate", "responsible", "activity"),
    "hadMember": ("collection", "entity"),
}


class Document:
    def __init__(self) -> None:
        self.sections: dict[str, dict[str, Any]] = defaultdict(dict, prefix=dict(_PREFIXES))
        self._numbers = itertools.count(1)

    def entity(self, id: str, attributes: dict[str, Any]) -> None:
        self.sections["entity"][id] = attributes

    def agent(self, id: str, attributes: dict[str, Any]) -> None:
        self.sections["agent"][id] = attributes

    def activity(
        self, id: str, start: datetime | None, end: datetime | None, attributes: dict[str, Any]
    ) -> None:
        times = {"prov:startTime": start, "prov:endTime": end}
        self.sections["activity"][id] = {
            key: time.isoformat() for key, time in times.items() if time
        } | attributes

    def relate(self, relation: str, *ids: str | None) -> None:
        joined = {f"prov:{role}": id for role, id in zip(_ROLES[relation], ids, strict=False) if id}
        self.sections[relation][f"_:id{next(self._numbers)}"] = joined


def reference(id: str) -> dict[str, str]:
    return {"$": id, "type": "xsd:QName"}


def number(value: float) -> dict[str, str]:
    if isinstance(value, float):
        return {"$": str(value), "type": "xsd:double"}
    return {"$": str(value), "type": "xsd:int" if abs(value) < 2**31 else "xsd:long"}
