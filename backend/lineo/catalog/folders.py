"""Finds the collections in the data folders. It looks anew each time, so new files need no restart."""

import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from lineo.catalog.collection import Collection, assemble
from lineo.catalog.names import date_and_band
from lineo.sources.describe import is_raster
from lineo.sources.files import File
from lineo_processes.errors import OpenEOError, listing

logger = logging.getLogger(__name__)
_assemble = lru_cache(maxsize=256)(assemble)


@dataclass(frozen=True)
class _Entry:
    path: Path  # gives the id
    members: tuple[Path, ...]  # files, and folders to search


@dataclass(frozen=True)
class Catalog:
    data: Sequence[Path]  # absolute paths of folders or single files

    def collection(self, collection_id: str) -> Collection:
        entries = self._entries()
        if collection_id not in entries:
            known = f"There are {listing(entries)}" if self.data else "No data folder was given"
            message = f"There is no collection '{collection_id}'. {known}."
            raise OpenEOError("CollectionNotFound", message)
        return _open(collection_id, entries[collection_id])

    def collections(self) -> Iterator[Collection]:
        """Those that can be read. The others go to the server's log."""
        for collection_id, entry in self._entries().items():
            try:
                yield _open(collection_id, entry)
            except OpenEOError as error:
                logger.warning("Left out the collection '%s'. %s", collection_id, error)

    def _entries(self) -> dict[str, _Entry]:
        entries = [entry for path in dict.fromkeys(self.data) for entry in _inside(path)]
        stems = [_safe(entry.path.stem if entry.path.is_file() else entry.path.name) for entry in entries]
        uses = Counter(stems)
        named: dict[str, _Entry] = {}
        for stem, entry in zip(stems, entries, strict=True):
            name = stem if uses[stem] == 1 else _safe(entry.path.name)
            named[next(each for each in _variants(name) if each not in named)] = entry
        return dict(sorted(named.items()))


def _open(collection_id: str, entry: _Entry) -> Collection:
    paths = [path for member in entry.members for path in _rasters(member)]
    return _assemble(collection_id, tuple(map(File.at, paths)))


def _inside(data: Path) -> list[_Entry]:
    if not data.is_dir():
        return [_Entry(data, (data,))] if is_raster(data) else []
    paths = [path for path in sorted(data.iterdir()) if any(_rasters(path))]
    # Dated GeoTIFFs that lie directly in a data folder are one time series, named after the folder.
    dated = [path for path in paths if path.suffix.lower().startswith(".tif") and date_and_band(path.stem)[0]]
    series = set(dated) if len(dated) > 1 else set()
    entries = [_Entry(path, (path,)) for path in paths if path not in series]
    return [*entries, _Entry(data, tuple(dated))] if series else entries


def _rasters(path: Path) -> Iterator[Path]:
    if path.name.startswith("."):
        return
    if is_raster(path) and not path.is_dir():
        yield path
        return
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        yield from filter(is_raster, (Path(folder, name) for name in sorted(names)))


def _safe(name: str) -> str:
    return re.sub(r"[^\w\-.~]", "_", name, flags=re.ASCII) or "data"


def _variants(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))
