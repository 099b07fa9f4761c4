"""The collections in the data folders. Each use checks the files, so that changes need no restart."""

import itertools
import logging
import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from lineo.catalog.collection import Collection
from lineo.catalog.contents import EMPTY, gather, settings_of
from lineo.catalog.entries import Entry, entries
from lineo.catalog.index import Index
from lineo.catalog.selection import files_needed
from lineo.catalog.survey import Survey
from lineo.sources.access import Access
from lineo_processes.backend import Selection
from lineo_processes.errors import OpenEOError, listing
from lineo_processes.limits import STAC_ITEMS

logger = logging.getLogger(__name__)


class Catalog:
    def __init__(self, data: Sequence[Path], index: Path | None = None) -> None:
        """`data` are the absolute paths of folders or single files."""
        self.data = tuple(dict.fromkeys(data))
        self._place, self._index = index, Index(index)
        self._look = uuid.uuid4()

    def __reduce__(self) -> tuple[Callable[..., "Catalog"], tuple]:
        """Sent to another process, it arrives as the one that that process keeps for these folders."""
        return _arrived, (self.data, self._place, self._look)

    def look_again(self, look: uuid.UUID | None = None) -> None:
        """Have all files checked at their next use, here and wherever this is sent. Once for each `look`."""
        if look != self._look:
            self._index.look_again()
            self._look = look or uuid.uuid4()

    def collection(self, collection_id: str, selection: Selection | None = None) -> Collection:
        return self.located(collection_id, selection)[0]

    def located(self, collection_id: str, selection: Selection | None = None) -> tuple[Collection, Path]:
        """With its file or folder."""
        named = self._contents()[0]
        if collection_id not in named:
            listed = listing(name for name, entry in named.items() if entry.listed)
            known = f"There are {listed}" if self.data else "No data folder was given"
            raise OpenEOError("CollectionNotFound", f"There is no collection '{collection_id}'. {known}.")
        return self._open(collection_id, named[collection_id], selection), named[collection_id].path

    def stamp(self, collection_id: str) -> str:
        """It changes when the collection does, and is empty while there is none."""
        entry = self._contents()[0].get(collection_id)
        return self._index.stamp(*self._recipe(collection_id, entry)) if entry else ""

    def collections(self) -> Iterator[Collection]:
        """Those that can be read. The others go to the server's log."""
        for collection_id, _, outcome in self.outcomes():
            if isinstance(outcome, Collection):
                yield outcome
            elif outcome.code != EMPTY:
                logger.warning("Left out the collection '%s'. %s", collection_id, outcome)

    def outcomes(self) -> Iterator[tuple[str, Path, Collection | OpenEOError]]:
        for collection_id, entry in self._contents()[0].items():
            try:
                if entry.listed:
                    yield collection_id, entry.path, self._open(collection_id, entry)
            except OpenEOError as error:
                yield collection_id, entry.path, error

    def strays(self) -> list[Path]:
        """The files directly in a data folder that are of no format that Lineo reads."""
        return self._contents()[1]

    def _open(self, collection_id: str, entry: Entry, selection: Selection | None = None) -> Collection:
        needed = partial(files_needed, selection) if selection else None
        return self._index.get(*self._recipe(collection_id, entry), needed)

    def _recipe(self, collection_id: str, entry: Entry) -> tuple[str, Callable[[Survey], Collection]]:
        # With the limit, since the index keeps a refusal too.
        key = repr((collection_id, entry.path, sorted(entry.without), self.data, STAC_ITEMS.value))
        return key, partial(_guarded, collection_id, entry, Access(self.data, follows_links=True))

    def _contents(self) -> tuple[dict[str, Entry], list[Path]]:
        return self._index.get(repr(self.data), self._find)

    def _find(self, survey: Survey) -> tuple[dict[str, Entry], list[Path]]:
        found: list[Entry] = []
        strays: list[Path] = []
        for path in self.data:
            try:
                own, others = entries(path, survey)
            except OpenEOError:  # the collection then says why
                own, others = [Entry(path, path.name)], []
            found, strays = found + own, strays + others
        stems = [_given_id(entry, survey) or _safe(entry.stem) for entry in found]
        uses = Counter(stems)
        named: dict[str, Entry] = {}
        for stem, entry in zip(stems, found, strict=True):
            name = stem if uses[stem] == 1 else _safe(entry.path.name)
            named[next(each for each in _variants(name) if each not in named)] = entry
        return dict(sorted(named.items())), strays


@lru_cache(maxsize=4)
def _kept(data: tuple[Path, ...], index: Path | None) -> Catalog:
    return Catalog(data, index)


def _arrived(data: tuple[Path, ...], index: Path | None, look: uuid.UUID) -> Catalog:
    (catalog := _kept(data, index)).look_again(look)
    return catalog


def _guarded(collection_id: str, entry: Entry, access: Access, survey: Survey) -> Collection:
    """Whatever is in one collection's files, the others stay."""
    try:
        return gather(collection_id, entry, access, survey)
    except OpenEOError:
        raise
    except Exception as error:
        logger.exception("Unexpected error in the collection '%s'", collection_id)
        raise OpenEOError("FileContentInvalid", f"'{entry.path}' cannot be read: {error!r:.200}.") from None


def _given_id(entry: Entry, survey: Survey) -> str | None:
    with suppress(OpenEOError):  # the collection then says what is wrong
        return settings_of(entry, survey)[0].id
    return None


def _safe(name: str) -> str:
    # macOS spells an accent as a character of its own.
    return re.sub(r"[^\w\-.~]", "_", unicodedata.normalize("NFC", name), flags=re.ASCII) or "data"


def _variants(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in itertools.count(2))
