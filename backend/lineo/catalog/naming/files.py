"""Sorts raster files into bands and dates, by what they and their names say."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from lineo.catalog import settings
from lineo.catalog.naming import sentinel2
from lineo.catalog.naming.bands import natural_order, unify
from lineo.catalog.naming.damage import Lost, account_for
from lineo.catalog.naming.dates import Split, split, split_paths
from lineo.catalog.naming.landsat import Landsat
from lineo.catalog.naming.pattern import Pattern
from lineo.catalog.naming.product import Recognised
from lineo.catalog.part import Findings, Note, Part, on
from lineo.catalog.settings import Settings
from lineo.catalog.survey import Survey
from lineo.sources.describe import IMAGES, format_of, split_ending
from lineo.sources.layer import Layer
from lineo_processes.cubes.dimension import Band
from lineo_processes.cubes.instant import Instant
from lineo_processes.errors import OpenEOError, listing

_band = cache(Band)


@dataclass
class _Raster:
    path: Path
    names: tuple[str, ...]  # of its folders, from the collection's own, and its stem
    is_image: bool
    layers: list[Layer]
    error: OpenEOError | None = None
    date: Instant | None = None
    band: str = ""  # as far as its name gives one
    product: Recognised | None = None


def sort_files(root: Path, paths: Sequence[Path], given: Settings, survey: Survey) -> Findings:
    found = Findings("file names")
    recognisers = sentinel2.Sentinel2(survey, root), Landsat(survey)
    rasters = []
    for path in paths:
        names = (*path.parts[len(root.parts) - 1 : -1], split_ending(path.name)[0])
        if not (sentinel2.PREVIEWS.search(names[-1]) and recognisers[0].holds(path, names)):
            rasters.append(raster := _open(path, names, survey))
            if raster.is_image and len(raster.layers) < 2:
                options = (
                    each.recognise(path, names, next(iter(raster.layers), None)) for each in recognisers
                )
                raster.product = next(filter(None, options), None)
    rasters = _by_pattern(rasters, given.pattern, found) if given.pattern else _by_guess(rasters)
    whole = [raster for raster in rasters if raster.layers]
    found.parts = _finest([part for raster in whole for part in _parts(raster, given, len(rasters) == 1)])
    account_for(
        [Lost(each.path, each.error, each.is_image, each.date, each.band) for each in rasters if each.error],
        found,
        [each.date for each in rasters if each.date],
    )
    products = [raster.product for raster in whole if raster.product]
    found.notes += dict.fromkeys(each.note for each in products if each.note and given.offset is None)
    if skipped := dict.fromkeys(name for raster in whole for name in raster.layers[0].skipped):
        found.notes.append(Note(f"Skipped the variables {listing(skipped, 5)}, which are not maps."))
    found.scenes = bool(products)
    if products:
        found.how = f"{' and '.join(dict.fromkeys(each.product for each in products))} names"
    elif not any(raster.is_image for raster in whole):
        found.how = "the variables and coordinates in the files"
    if any(raster.is_image and len(raster.layers) == 1 for raster in whole):
        found.order = sorted({part.band for part in found.parts}, key=natural_order)
    return found


def _open(path: Path, names: tuple[str, ...], survey: Survey) -> _Raster:
    format = format_of(path.name) or "Zarr"
    try:
        return _Raster(path, names, format in IMAGES, survey.layers(path, format))
    except OpenEOError as error:
        return _Raster(path, names, format in IMAGES, [], error)


def _by_pattern(rasters: list[_Raster], text: str, found: Findings) -> list[_Raster]:
    pattern, fitting, others = Pattern(text), [], []
    for raster in rasters:
        stem = "/".join(raster.names)
        if read := pattern.read(stem, stem + raster.path.name[len(raster.names[-1]) :]):
            fitting.append(replace(raster, date=read[0], band=read[1]))
        else:
            others.append(raster.path.name)
    if not fitting:
        message = f"The 'pattern' in {settings.NAME} fits none of the files: {listing(others, 3)}."
        raise OpenEOError("FileContentInvalid", message)
    if others:
        found.notes.append(Note(f"Skipped {listing(others, 3)}, which the pattern does not fit."))
    found.how = f"the pattern in {settings.NAME}"
    return fitting


def _by_guess(rasters: list[_Raster]) -> list[_Raster]:
    # The name of a file that dates itself matters only if it is damaged.
    unknown = [each for each in rasters if not (each.product and each.product.date)]
    unknown = [each for each in unknown if not (each.layers and all(layer.t for layer in each.layers))]
    for raster, name in zip(unknown, split_paths([each.names for each in unknown]), strict=True):
        raster.date, raster.band = name.date, name.band or _folder_band(raster.names)
    for raster in rasters:
        if raster.product:
            raster.date, raster.band = raster.product.date or raster.date, raster.product.band
        elif not raster.is_image:
            raster.date = (
                raster.date or split(raster.names[-1], None, bool(raster.error or raster.layers[0].t)).date
            )
    plain = [each for each in unknown if each.is_image and each.layers and not each.product]
    names = [each.band for each in plain]
    bands = _bands_before_dates(plain) or names
    for raster, band in zip(
        plain, unify(bands, [each.date for each in plain], [each.layers[0] for each in plain]), strict=True
    ):
        raster.band = band
    return rasters


def _bands_before_dates(rasters: Sequence[_Raster]) -> list[str] | None:
    """In `red_20240301_v2` and `nir_20240301_v2`, what follows the date does not tell them apart."""
    parts: list[Split] = [split(each.names[-1]) for each in rasters]
    befores = defaultdict(set)
    for part in parts:
        befores[part.date, part.band].add(part.before)
    if all(len(each) == 1 for each in befores.values()):
        return None
    one_ending = len({part.after for part in parts if part.date}) == 1
    return [
        "_".join(filter(None, [part.before, "" if one_ending else part.after])) if part.date else raster.band
        for raster, part in zip(rasters, parts, strict=True)
    ]


def _folder_band(names: tuple[str, ...]) -> str:
    """As in `B04/20240301.tif`."""
    return next(
        (name for name in names[-2:0:-1] if not (name.isdecimal() or "=" in name or split(name).date)), ""
    )


def _parts(raster: _Raster, given: Settings, alone: bool) -> list[Part]:
    if product := raster.product:
        band = product.band if raster.band in ("", product.band) else _band(raster.band)
        t = on(raster.date or product.date)
        return [Part(band, t, raster.layers[0], product.declared, product.scene, product.companions)]
    own = [layer.band or "" for layer in raster.layers]
    dates = [raster.date] * len(own)
    if raster.is_image and len(own) == 1:
        # Among several files the name decides, since tools leave descriptions such as "Band 1".
        names = [(own[0] or raster.band if alone and not given.pattern else raster.band or own[0]) or "B1"]
    elif raster.is_image and len(set(own)) == len(own) and all(split(name).date for name in own):
        names, dates = (
            [split(name).band or raster.band or "B1" for name in own],
            [split(name).date for name in own],
        )
    elif all(own) and len(set(own)) == len(own):
        names = own
    elif len(given.bands) == len(own):
        names = list(given.bands)
    else:
        prefix = f"{raster.band}_" if raster.band and not alone else ""
        names = [f"{prefix}B{number}" for number in range(1, len(own) + 1)]
    return [
        Part(_band(name), layer.t or on(date), layer)
        for name, date, layer in zip(names, dates, raster.layers, strict=True)
    ]


def _finest(parts: list[Part]) -> list[Part]:
    """Sentinel-2 repeats its bands at coarser resolutions. Of two processings of a scene, the later wins."""
    best: dict[object, Part] = {}
    for part in parts:
        key = (
            (part.scene, part.band, part.layer.x.crs)
            if part.scene and "tileId" in part.scene.properties
            else part
        )
        if key not in best or part.layer.x.pixel_size() < best[key].layer.x.pixel_size():
            best[key] = part
    return sorted(best.values(), key=_baseline, reverse=True)


def _baseline(part: Part) -> str:
    return part.scene.properties.get("s2:processing_baseline", "") if part.scene else ""
