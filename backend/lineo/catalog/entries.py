"""Which of the things in a data folder are collections."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lineo.catalog import settings
from lineo.catalog.naming import landsat
from lineo.catalog.naming.dates import split, split_paths
from lineo.catalog.stac.documents import kind_of, read_json
from lineo.catalog.survey import Survey, is_store
from lineo.sources import tables
from lineo.sources.describe import IMAGES, format_of, split_ending
from lineo_processes.errors import OpenEOError

_WHOLE = re.compile(rf"(?i){settings.NAME}|(catalog|collection)\.json|MTD_MSIL(1C|2A)\.xml")
_PRODUCT = re.compile(rf"S[12][A-D]_|{landsat.NAME.pattern}", re.IGNORECASE)


class Entry(NamedTuple):
    path: Path  # gives the id
    stem: str
    without: frozenset[str] = frozenset()  # the names in it that are collections of their own
    listed: bool = True


def entries(data: Path, survey: Survey) -> tuple[list[Entry], list[Path]]:
    """The collections, and the files that are none."""
    if not data.is_dir() or is_store(data):
        return [Entry(data, split_ending(data.name)[0])], []
    inside = survey.listing(data)
    if any(map(_WHOLE.fullmatch, inside)):
        return [Entry(data, data.name.removesuffix(".SAFE"))], []
    found = {path: stem for path in inside.values() if (stem := _stem(path, survey))}
    # A STAC item stands for the file that has its name.
    items = {
        stem
        for path, stem in found.items()
        if path.suffix.lower() == ".json" and _kind(path, survey) == "Item"
    }
    found = {path: stem for path, stem in found.items() if not (stem in items and format_of(path.name))}
    series = _series(found, survey)
    single = [
        Entry(path, stem, listed=path not in series)
        for path, stem in found.items()
        if path not in series or format_of(path.name) not in IMAGES
    ]
    if series:
        return [*single, Entry(data, data.name, frozenset(path.name for path in found.keys() - series))], []
    stems = set(found.values())
    return single, [
        path for name, path in inside.items() if name.split(".")[0] not in stems and path not in found
    ]


def _stem(path: Path, survey: Survey) -> str | None:
    """None for what cannot be data."""
    stem, ending = split_ending(path.name)
    if survey.is_folder(path):
        return stem if ending in (".zarr", ".safe") else path.name
    if ending == ".json":
        return stem if _kind(path, survey) else None
    return stem if format_of(path.name) or ending in tables.FORMATS else None


def _kind(path: Path, survey: Survey) -> str | None:
    try:
        return kind_of(read_json(survey.file(path)))
    except OpenEOError:
        return "damaged"


def _series(found: dict[Path, str], survey: Survey) -> set[Path]:
    """What differs only in its date, and so makes the data folder itself a collection."""
    images = [path for path in found if format_of(path.name) in IMAGES]
    dated = _dated(images, found)
    others = [
        path
        for path in found.keys() - set(images)
        if path.suffix.lower() not in tables.FORMATS or _is_item(path, survey)
    ]
    candidates = _dated(others, found) | {path for path in others if _PRODUCT.match(path.name)}
    kinds = Counter(_family(found[path]) for path in candidates)
    alike = candidates if min(kinds.values(), default=0) > 1 else set()
    return (dated if len(dated) > 1 else set()) | alike


def _is_item(path: Path, survey: Survey) -> bool:
    return path.suffix.lower() == ".json" and _kind(path, survey) == "Item"


def _dated(paths: Sequence[Path], stems: dict[Path, str]) -> set[Path]:
    with suppress(OpenEOError):
        found = split_paths([(stems[path],) for path in paths])
        return {path for path, name in zip(paths, found, strict=True) if name.date}
    # The collection then says what is unclear about them.
    return {path for path in paths if re.search(r"\d{4}", stems[path])}


def _family(stem: str) -> str:
    if _PRODUCT.match(stem):
        return stem[:2].upper() if stem[0] in "sS" else "Landsat"
    name = split(stem, True, True)
    return f"{name.before}/{name.after}".casefold()
