"""The order of bands. The client sends a band as its position, so the two must agree."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from lineo.catalog.collection import Collection
from lineo.catalog.part import Note
from lineo.catalog.stac.assets import bands_of
from lineo.catalog.stac.documents import Document
from lineo_processes.cubes.dimension import Band
from lineo_processes.errors import listing


def of_dimension(fields: dict[str, Any]) -> list[str]:
    dimensions = (fields.get("cube:dimensions") or {}).values()
    return [
        str(name) for each in dimensions if each.get("type") == "bands" for name in each.get("values", ())
    ]


def stated(fields: dict[str, Any]) -> list[str]:
    """By a collection, or by an item's properties."""
    return of_dimension(fields) or _listed(fields)


def _listed(fields: dict[str, Any]) -> list[str]:
    return _names([fields.get("summaries") or {}]) or _names([fields])


def _names(holders: Iterable[dict[str, Any]]) -> list[str]:
    return list(
        dict.fromkeys(str(band["name"]) for each in holders for band in bands_of(each) if "name" in band)
    )


def for_client(document: Document, items: Sequence[Document] = ()) -> list[str]:
    """The bands that the Python client finds in a document. It ignores those of `cube:dimensions`."""
    with document.reading():
        content = document.content
        if document.kind == "Item":
            return _listed(document.properties) or _names(content["assets"].values())
        own = _listed(content) or _names((content.get("item_assets") or {}).values())
        if own or document.kind != "Collection":
            return own
    return list(dict.fromkeys(name for item in items for name in for_client(item)))


def arranged(found: Collection, names: Sequence[str], exactly: bool) -> Collection:
    """With these bands first, or `exactly` these. One that no item has keeps its place, as no-data."""
    known = found.bands.relabel([*found.bands.labels, *found.unlisted])
    present = {name: known.labels[at] for name in names for at in known.find(name)[:1]}
    if not present:  # they are names of something else
        return found
    if not exactly:
        names = names[: 1 + max(map(names.index, present))]
    bands = dict.fromkeys(present.get(name, Band(name)) for name in names)
    bands |= dict.fromkeys(() if exactly else found.bands.labels)
    notes = list(found.notes)
    if missing := [name for name in names if name not in present]:
        notes.append(Note(f"No item that was found has {listing(missing)}, so that is no-data.", warns=True))
    unlisted = tuple(band for band in known.labels if band not in bands)
    return replace(found, bands=known.relabel(list(bands)), unlisted=unlisted, notes=notes)
