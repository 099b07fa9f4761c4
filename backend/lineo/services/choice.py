"""Which of a cube's dates and bands a map shows."""

from typing import Any

from lineo.formats.labelled import is_dated
from lineo.services.configuration import last_instant, misconfigured
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.layout import pick, take
from lineo_processes.errors import OpenEOError, listing


def shown(result: Any, settings: dict[str, Any]) -> tuple[Cube, dict[str, list[Any]]]:
    """A cube of one or three values for each pixel or geometry, and the labels that it kept."""
    cube, labels = _drawable(result), {}
    others = _besides_places(cube)
    bands, t = cube.bands, next((each for each in others if is_dated(each)), None)
    for setting, dimension in ("bands", bands), ("date", t):
        if setting in settings and not dimension:
            raise misconfigured(setting, f"the result has only the dimensions {listing(cube.names)}.")
    for each in others:
        kept = [_date(each, settings) if each is t else 0]
        if each is bands and (cube.is_raster or "bands" in settings):  # three properties are no colours
            kept = _bands(each, settings)
        labels[each.name] = each.select(kept).plain_labels()
        cube = take(cube, each.name, kept) if len(kept) > 1 else pick(cube, each.name, kept[0])
    return cube, labels


def choices(cube: Cube) -> list[dict[str, Any]]:
    """The dimensions of which a map shows only some labels, with all their labels."""
    return [
        {
            "name": each.name,
            "type": "temporal" if is_dated(each) else each.type,
            "labels": each.plain_labels(),
        }
        for each in _besides_places(cube)
    ]


def _besides_places(cube: Cube) -> list[Dimension]:
    return [each for each in cube.dimensions if not each.axis and each is not cube.geometries]


def _drawable(result: Any) -> Cube:
    if not isinstance(result, Cube) or not (result.is_raster or result.geometries):
        has = f"has the dimensions {listing(result.names)}" if isinstance(result, Cube) else "is no data cube"
        raise OpenEOError("FormatUnsuitable", f"A map needs x and y, or geometries. The result {has}.")
    if not all(result.whole):
        raise OpenEOError("NoDataAvailable", "The result is empty, so there is nothing to show.")
    if (result.geometries or result.grid[1]).crs is None:
        raise OpenEOError(
            "FormatUnsuitable", "A map needs a coordinate reference system. The result has none."
        )
    return result


def _bands(bands: Dimension, settings: dict[str, Any]) -> list[int]:
    if names := settings.get("bands"):
        if missing := [name for name in names if not bands.find(name)]:
            raise misconfigured("bands", f"the result has {listing(bands.labels)}, not {listing(missing)}.")
        return [bands.find(name)[0] for name in names]
    true_colour = [position for name in ("red", "green", "blue") for position in bands.find(name)[:1]]
    return true_colour if len(true_colour) == 3 else [0, 1, 2] if len(bands) == 3 else [0]


def _date(t: Dimension, settings: dict[str, Any]) -> int:
    end = last_instant(settings["date"], t.calendar) if "date" in settings else max(t.labels)
    if not (earlier := [label for label in t.labels if label <= end]):
        raise misconfigured("date", f"the result begins at {min(t.labels)}.")
    return t.labels.index(max(earlier))
