"""STAC that is read when a job asks for it."""

from collections.abc import Callable
from pathlib import Path

from lineo.catalog.collection import Collection, assemble
from lineo.catalog.settings import Settings
from lineo.catalog.stac import assets
from lineo.catalog.stac.crawl import Crawler
from lineo.catalog.stac.documents import Document
from lineo.catalog.stac.folder import as_item
from lineo.catalog.stac.items import Sorter
from lineo.catalog.survey import Survey
from lineo.sources import describe
from lineo.sources.files import File
from lineo.sources.layer import Layer
from lineo.sources.reading import Reading
from lineo.sources.web import CONNECTIONS
from lineo_processes.backend import Selection
from lineo_processes.errors import OpenEOError
from lineo_processes.extents import in_words


def open_layers(location: Path | str, format: str, reading: Reading) -> list[Layer]:
    def opened() -> list[Layer]:
        if isinstance(location, Path):
            return reading.kept("survey", Survey).layers(location, format)
        return describe.layers(reading.remote(location), format, reading)

    return reading.kept((location, format), opened)


def fetch(
    source: str | tuple[Document, Settings, File | None],
    selection: Selection,
    reading: Reading,
    check: Callable[[], None],
) -> Collection:
    """From a URL or path, or from the document of a collection that is served."""
    crawler = Crawler(reading.access, File.at, reading)
    crawler.check = check
    root, given, file = (crawler.open(source), None, None) if isinstance(source, str) else source
    assert root
    items = crawler.items([root], selection)
    if not items and (root.links("items") or root.kind == "Items"):
        message = f"The STAC has no item for that area and interval.{_extent(root)}"
        raise OpenEOError("NoDataAvailable", message)

    def probe(location: Path | str, format: str, needed: bool) -> list[Layer] | None:
        check()
        return open_layers(location, format, reading) if needed else None

    sorter = Sorter(items or [as_item(root)], crawler.access, probe, served=given is not None)
    threads = 1 if isinstance(root.source, File) and given is None else CONNECTIONS
    return assemble(str(root.content.get("id", "the STAC")), sorter.findings(threads), given, file)


def _extent(collection: Document) -> str:
    if collection.kind != "Collection":
        return ""
    with collection.reading():
        extent = collection.content["extent"]
        start, end = extent["temporal"]["interval"][0]
        area = in_words(assets.flat(extent["spatial"]["bbox"][0]))
        return f" It covers {area}, from {start} to {end or 'now'}."
