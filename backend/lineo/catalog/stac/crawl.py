"""Finds the items under a STAC document: in static catalogs, item collections and APIs."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from lineo import parallel
from lineo.catalog.stac.documents import LARGEST, STAC_KINDS, Document, parse_json, read_json
from lineo.sources.access import Access
from lineo.sources.files import File, unreadable
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo.sources.web import CONNECTIONS
from lineo_processes.backend import Selection
from lineo_processes.cubes.instant import STANDARD_CALENDAR
from lineo_processes.errors import OpenEOError
from lineo_processes.extents import LON_LAT, bounding_box, interval, transformer

MOST_ITEMS = 100_000
_PAGE = 100  # items, which every API allows


class Crawler:
    """Without a `reading` it stays on this machine, and passes over the links that leave it."""

    def __init__(
        self, access: Access, file_at: Callable[[Path], File], reading: Reading | None = None
    ) -> None:
        self.access, self._file_at, self._reading = access, file_at, reading
        self.check: Callable[[], None] = lambda: None  # may raise, to stop
        self._seen: set[object] = set()

    def open(self, href: str, parent: Document | None = None, **request: Any) -> Document | None:
        """None if it has been opened before, or is out of reach."""
        self.check()
        location = self.access.locate(href)
        if isinstance(location, Path) and href.lower().startswith("http"):  # one of this server's results
            self.access = self.access.including(location.parent)
        if (key := (location, repr(request))) in self._seen or not (
            isinstance(location, Path) or self._reading
        ):
            return None
        self._seen.add(key)
        source: File | Remote
        if isinstance(location, Path):
            names = [location / name for name in ("collection.json", "catalog.json") if location.is_dir()]
            content = read_json(source := self._file_at(next(filter(Path.exists, names), location)))
        else:
            source = Remote(location, self._reading.web)  # type: ignore[union-attr]
            content = parse_json(source.whole(LARGEST, **request), source.path)
        document = Document(content, source, parent)
        if document.kind not in STAC_KINDS and not (document.kind and content.get("features") == []):
            raise unreadable(source.path, "it is not a STAC item, item collection, collection or catalog")
        return document

    def items(self, roots: Sequence[Document], selection: Selection | None = None) -> list[Document]:
        self._seen |= {(root.source.path, "{}") for root in roots}
        found: list[Document] = []
        level, query = list(roots), _query(selection or Selection())
        while level:
            found += [item for document in level for item in _own_items(document)]
            links = [each for document in level for each in _onward(document, query)]
            if len(found) + len(links) > MOST_ITEMS or len(self._seen) > 2 * MOST_ITEMS:
                message = (
                    f"The STAC has more than {MOST_ITEMS:,} items, the limit. Ask for less area or time."
                )
                raise OpenEOError("ProcessGraphComplexity", message)
            threads = CONNECTIONS if any("://" in href for href, _, _ in links) else 1
            level = list(
                filter(None, parallel.each(lambda each: self.open(*each[:2], **each[2]), links, threads))
            )
        # An item that was found twice is kept with its collection.
        distinct = {_identity(item): item for item in sorted(found, key=lambda item: item.parent is not None)}
        return list(distinct.values())


def _identity(item: Document) -> object:
    with item.reading():
        return frozenset(
            item.resolve(asset.get("href") or "") for asset in item.content["assets"].values()
        ), str(item.content.get("id"))


def _own_items(document: Document) -> list[Document]:
    if document.kind == "Items":
        return [Document(item, document.source, document.parent) for item in document.content["features"]]
    return [document] if document.kind == "Item" else []


def _onward(
    document: Document, query: dict[str, str]
) -> Iterator[tuple[str, Document | None, dict[str, Any]]]:
    """Each link to follow: its address, the collection of what is there, and the rest of the request."""
    collection = document if document.kind == "Collection" else document.parent
    if document.kind == "Items":
        for link in document.links("next")[: len(document.content["features"])][:1]:
            sent = getattr(document.source, "request", {}).get("json") or {}
            body = (sent if link.get("merge") else {}) | (link.get("body") or {})
            request = {"json": body if link.get("method") == "POST" else None, "headers": link.get("headers")}
            yield (
                document.resolve(link["href"]),
                collection,
                {key: each for key, each in request.items() if each is not None},
            )
    elif api := document.links("items")[:1]:
        yield _with_query(document.resolve(api[0]["href"]), query), collection, {}
    elif document.kind != "Item":
        yield from (
            (document.resolve(link["href"]), collection, {}) for link in document.links("child", "item")
        )


def _with_query(href: str, query: dict[str, str]) -> str:
    if not href.lower().startswith("http"):
        return href
    url = urlsplit(href)
    return url._replace(query=urlencode(query | dict(parse_qsl(url.query)), safe=",:/")).geturl()


def _query(selection: Selection) -> dict[str, str]:
    """What narrows an API's answer. The items are checked again here, and for their properties too."""
    query = {"limit": str(_PAGE)}
    if selection.box is not None:
        bounds, crs = bounding_box(selection.box, "spatial_extent")
        west, south, east, north = (
            transformer(crs, LON_LAT).transform_bounds(*bounds) if crs.is_projected else bounds
        )
        west, east = (
            (-180, 180)
            if east - west >= 360
            else (side if abs(side) <= 180 else (side + 180) % 360 - 180 for side in (west, east))
        )
        query["bbox"] = f"{west},{south},{east},{north}"
    if selection.interval is not None:
        start, end = interval(selection.interval, STANDARD_CALENDAR, "temporal_extent")
        if end and end.hour == 24:
            end = end._replace(hour=23, minute=59, second=59, microsecond=999_999)
        query["datetime"] = f"{start or '..'}/{end or '..'}"
    return query
