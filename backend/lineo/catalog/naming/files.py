"""Sorts raster files into bands and dates, by what they and their names say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from lineo.catalog import settings
from lineo.catalog.naming import remarks, sentinel2, variants
from lineo.catalog.naming.bands import in_folder, natural_order, unify
from lineo.catalog.naming.damage import Lost, account_for
from lineo.catalog.naming.dates import split, split_paths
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
_EXPORT_TILE = re.compile(r"-\d{10}-\d{10}$")  # as Earth Engine numbers the pieces of an image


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
    found = Findings("file names", root=root)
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
    rasters = (
        _by_pattern(rasters, given.pattern, found)
        if given.pattern
        else _by_guess(rasters, given.day_first, found)
    )
    whole = [raster for raster in rasters if raster.layers]
    parts = [part for raster in whole for part in _parts(raster, given, len(rasters) == 1)]
    found.parts = variants.told_apart(sentinel2.finest(parts))
    account_for(
        [Lost(each.path, each.error, each.is_image, each.date, each.band) for each in rasters if each.error],
        found,
        [(each.path, each.date) for each in rasters if each.date and not each.is_image],
    )
    products = [raster.product for raster in whole if raster.product]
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


def _by_guess(rasters: list[_Raster], day_first: bool | None, found: Findings) -> list[_Raster]:
    for raster in rasters:
        if raster.product:
            raster.date, raster.band = raster.product.date, raster.product.band
        elif raster.layers and all(layer.t for layer in raster.layers):
            # It dates itself, so its name only says where a damaged file before it ends.
            raster.date = split(raster.names[-1], year_alone=True).date
    unknown = [each for each in rasters if not (each.date or (each.layers and all(a.t for a in each.layers)))]
    paths = [(*each.names[:-1], _EXPORT_TILE.sub("", each.names[-1])) for each in unknown]
    if len(unknown) < len(rasters):  # then the collection's own folder is no scene
        paths = [("", *path[1:]) for path in paths]
    plain, names = [], []
    for raster, name in zip(unknown, split_paths(paths, day_first), strict=True):
        name = in_folder(name, _folder_band(raster.names[1:-1]))
        raster.date, raster.band = name.date, raster.band or name.band
        if not raster.is_image and raster.error:
            raster.date = name.date or split(raster.names[-1], year_alone=True).date
        elif raster.is_image and raster.layers and not raster.product:
            plain.append(raster)
            names.append(name)
    for raster, band in zip(plain, unify(names, [each.layers[0] for each in plain]), strict=True):
        raster.band = band
    found.notes += remarks.on(
        [
            remarks.Guess(raster.names, name, raster.band, raster.layers[0])
            for raster, name in zip(plain, names, strict=True)
            if not (len(raster.layers) > 1 and raster.layers[0].band)
        ]
    )
    return rasters


@lru_cache(maxsize=4096)
def _folder_band(folders: tuple[str, ...]) -> str:
    """As in `B04/20240301.tif`."""
    return next(
        (name for name in folders[::-1] if not (name.isdecimal() or "=" in name or split(name).date)), ""
    )


def _parts(raster: _Raster, given: Settings, alone: bool) -> list[Part]:
    if product := raster.product:
        band = product.band if raster.band in ("", product.band) else _band(raster.band)
        t = on(raster.date or product.date)
        return [Part(band, t, raster.layers[0], product.declared, product.scene, product.companions)]
    own = [layer.band or "" for layer in raster.layers]
    # Beside variables that have dates, one that has none holds for all.
    dates = [None if any(layer.t for layer in raster.layers) else raster.date] * len(own)
    named = not raster.is_image or (all(own) and len(set(own)) == len(own))
    if raster.is_image and len(own) == 1:
        # Among several files the name decides, since tools leave descriptions such as "Band 1".
        described = not given.pattern and (alone or raster.band == "openEO")
        names = [(described and own[0]) or raster.band or own[0] or "B1"]
    elif raster.is_image and named and all(split(name).date for name in own):
        names = [split(name).band or raster.band or "B1" for name in own]
        dates = [split(name).date for name in own]
    elif named and given.pattern and raster.band:
        names = [f"{raster.band}_{name}" if len(set(own)) > 1 else raster.band for name in own]
    elif named:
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
