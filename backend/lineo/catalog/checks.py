"""Whether some files make one cube, and what is doubtful about it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NoReturn

from lineo.catalog import settings
from lineo.catalog.part import Note, Part
from lineo.sources.describe import IMAGES, format_of
from lineo_processes.errors import OpenEOError, listing


def check(collection_id: str, parts: Sequence[Part]) -> None:
    def refuse(a: Part, b: Part, reason: str, setting: str) -> NoReturn:
        files = f"'{a.layer.file.path}' and '{b.layer.file.path}'"
        message = f"'{collection_id}' is not one data cube: {files} {reason}. {settings.line(setting)}"
        raise OpenEOError("FileContentInvalid", message)

    def without(part: Part) -> str:
        return f'ignore = ["{str(part.layer.file.path).rpartition("/")[2]}"]'

    placed = {part.layer.x.crs is not None: part for part in parts}
    if len(placed) > 1:
        refuse(placed[True], placed[False], "are on the map and off it: one has no CRS", 'crs = "EPSG:..."')
    calendars = list({part.t.calendar: part for part in parts if part.t}.values())
    if len(calendars) > 1:
        refuse(calendars[0], calendars[1], "differ in their calendar", without(calendars[1]))
    dated = {part.band: part for part in parts if part.t}
    places: dict[tuple[object, ...], Part] = {}
    for part in (part for part in parts if not part.t and not part.unopened):
        if part.band in dated:
            refuse(part, dated[part.band], f"both hold '{part.band}', but one has no date", without(part))
        other = places.setdefault(
            (part.band, part.layer.y.edges(), part.layer.x.edges(), id(part.layer.x.crs)), part
        )
        if other is not part and (format_of(str(part.layer.file.path)) in IMAGES):
            reason = f"both hold '{part.band}' for the same place, and their names give no date"
            refuse(other, part, reason, 'pattern = "{date:%B}/{band}", or however the names spell it')


def doubts(parts: Sequence[Part]) -> Iterable[Note]:
    if parts[0].layer.x.crs is None:
        yield Note("It has no CRS, so no box can be found in it. " + settings.line('crs = "EPSG:4326"'))
    kinds = dict.fromkeys((part.band, part.packing) for part in parts)
    scalings = Counter(band for band, _ in {(band, packing.encoding.scaling) for band, packing in kinds})
    if mixed := sorted(band for band, count in scalings.items() if count > 1):
        text = f"The files of {listing(mixed)} differ in their scale or offset, which are not applied. "
        yield Note(text + settings.line("unpack = true"), warns=True)
    units = Counter(band for band, unit in {(band, packing.units) for band, packing in kinds} if unit)
    if mixed := sorted(band for band, count in units.items() if count > 1):
        yield Note(
            f"The files of {listing(mixed)} differ in their units, which are not converted.", warns=True
        )
