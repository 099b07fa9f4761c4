"""A collection: files, sorted into bands and dates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from lineo.catalog.names import date_and_band, describe_bands, natural_order
from lineo.sources.describe import layers
from lineo.sources.files import File
from lineo.sources.layer import Layer
from lineo_processes.cubes.dimension import Dimension, same_crs
from lineo_processes.cubes.instant import Instant
from lineo_processes.errors import OpenEOError


@dataclass(frozen=True)
class Collection:
    id: str
    bands: Dimension
    t: Dimension | None
    layers: dict[str, list[Layer]]  # by band


def assemble(collection_id: str, files: Sequence[File]) -> Collection:
    by_band: dict[str, list[Layer]] = defaultdict(list)
    damaged: dict[File, OpenEOError] = {}
    named_by_file = False
    for file in files:
        try:
            found = layers(file)
        except OpenEOError as error:
            damaged[file] = error
            continue
        named_by_file = named_by_file or (len(found) == 1 and found[0].t is None)
        for layer in _named(found, file.path, alone=len(files) == 1):
            by_band[str(layer.band)].append(layer)
    for file, fault in damaged.items():
        stand_in = _stand_in(file, fault, by_band)
        by_band[str(stand_in.band)].append(stand_in)
    _check(collection_id, by_band)
    names = sorted(by_band, key=natural_order) if named_by_file else list(by_band)
    bands = Dimension("bands", "bands", tuple(describe_bands(names)))
    return Collection(collection_id, bands, _times(by_band), dict(by_band))


def _named(found: list[Layer], path: Path, alone: bool) -> list[Layer]:
    """The layers, with the date and band names that the file leaves to its name."""
    date, name = date_and_band(path.stem)
    own = [layer.band for layer in found]
    if len(found) == 1 and path.suffix.lower().startswith(".tif"):
        # Among several files the name decides, since tools leave descriptions such as "Band 1".
        names = [(own[0] or name if alone else name or own[0]) or "B1"]
    elif all(own) and len(set(own)) == len(own):
        names = [str(band) for band in own]
    else:
        prefix = f"{name}_" if name and not alone else ""
        names = [f"{prefix}B{number}" for number in range(1, len(found) + 1)]
    return [
        replace(layer, band=band, t=layer.t or _on(date)) for layer, band in zip(found, names, strict=True)
    ]


def _on(date: Instant | None) -> Dimension | None:
    return Dimension("t", "temporal", (date,)) if date else None


def _stand_in(file: File, fault: OpenEOError, by_band: dict[str, list[Layer]]) -> Layer:
    """A damaged file whose name says what it held fails only the jobs that need that."""
    date, band = date_and_band(file.path.stem)
    if date is None or band not in by_band:
        raise fault

    def fail(*_: object) -> NoReturn:
        raise OpenEOError(fault.code, fault.message)

    return replace(by_band[band][0], file=file, t=_on(date), read=fail)


def _check(collection_id: str, by_band: dict[str, list[Layer]]) -> None:
    def refuse(a: Layer, b: Layer, reason: str) -> NoReturn:
        message = f"'{collection_id}' is not one data cube: '{a.file.path}' and '{b.file.path}' {reason}."
        raise OpenEOError("FileContentInvalid", message)

    everything = [layer for group in by_band.values() for layer in group]
    for layer in {id(layer.x.crs): layer for layer in everything}.values():
        if not same_crs(layer.x.crs, everything[0].x.crs):
            refuse(everything[0], layer, "differ in their coordinate reference system")
    calendars = list({layer.t.calendar: layer for layer in everything if layer.t}.values())
    if len(calendars) > 1:
        refuse(calendars[0], calendars[1], "differ in their calendar")
    for band, group in by_band.items():
        undated = [layer for layer in group if layer.t is None]
        if undated and len(undated) < len(group):
            refuse(
                undated[0],
                next(layer for layer in group if layer.t),
                f"both hold '{band}', but one has no date",
            )
        places: dict[tuple[object, ...], Layer] = {}
        for layer in undated:
            if (other := places.setdefault((layer.y.edges(), layer.x.edges()), layer)) is not layer:
                refuse(other, layer, f"both hold '{band}' for the same place, and their names give no date")


def _times(by_band: dict[str, list[Layer]]) -> Dimension | None:
    axes = [layer.t for group in by_band.values() for layer in group if layer.t]
    if not axes:
        return None
    return replace(axes[0], labels=tuple(sorted({label for axis in axes for label in axis.labels})))
