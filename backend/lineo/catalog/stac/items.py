"""Sorts the assets of STAC items into bands and dates."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
from pyproj.exceptions import CRSError

from lineo import parallel
from lineo.catalog.naming import sentinel2
from lineo.catalog.naming.damage import fail
from lineo.catalog.naming.dates import split
from lineo.catalog.part import Declared, Findings, Note, Part, Scene, Unopened, on
from lineo.catalog.stac import assets
from lineo.catalog.stac.assets import Asset
from lineo.catalog.stac.documents import Document
from lineo.catalog.stac.values import backscatter, declared
from lineo.record import without_secrets
from lineo.sources.access import Access
from lineo.sources.describe import IMAGES, format_of, split_ending
from lineo.sources.files import File, unreadable
from lineo.sources.layer import Layer, Packing
from lineo_processes.cubes.dimension import Band, Dimension
from lineo_processes.errors import OpenEOError

# The layers of an asset, or None to go by its STAC for now. The flag says that the STAC is not enough.
Probe = Callable[[Path | str, str, bool], list[Layer] | None]

_VARIANT = re.compile(r"(?i)[-_](jp2|\d+m)$")


class Sorter:
    """`served` is for a collection, whose Sentinel-2 values are levelled. `load_stac` leaves them."""

    def __init__(self, items: Sequence[Document], access: Access, probe: Probe, served: bool) -> None:
        self._items, self._access, self._probe, self._served = items, access, probe, served
        self._found = Findings("its STAC", scenes=True)
        self._assets = {}
        for item in items:
            with item.reading():
                self._assets[item] = assets.rasters(item)
        hrefs = {(item.source.path, each.href) for item, found in self._assets.items() for each in found}
        self._copies = Counter(
            _copy(document, href) for document, href in hrefs if isinstance(document, Path)
        )

    def findings(self, threads: int = 1) -> Findings:
        found, top = self._found, self._items[0].parent or self._items[0]
        found.parts = [part for parts in parallel.each(self._parts, self._items, threads) for part in parts]
        if not found.parts:
            raise unreadable(top.source.path, "it has no GeoTIFF, JPEG 2000, NetCDF or Zarr asset")
        with top.reading():
            own = self._items[0].content.get("properties") or {}
            found.stac = {key: own[key] for key in ("cube:dimensions",) if key in own} | (
                top.content if top.kind != "Item" else {}
            )
            found.order = assets.band_order(found.stac) or assets.band_order(own)
            stated = any(
                each.get("type") == "bands" for each in (found.stac.get("cube:dimensions") or {}).values()
            )
        known = Dimension("bands", "bands", tuple(dict.fromkeys(part.band for part in found.parts)))
        found.order = [known.labels[at] for name in found.order for at in known.find(name)[:1]]
        found.unlisted |= set(known.labels) - set(found.order) if stated and found.order else set()
        # The files of a job's results are not scenes: two on one grid are two results.
        found.scenes = not (
            "openeo:status" in top.content or top.links("http://www.w3.org/ns/prov#has_provenance")
        )
        found.stac = {
            key: value for key, value in found.stac.items() if key not in ("links", "assets", "features")
        }
        return found

    def _parts(self, item: Document) -> list[Part]:
        with item.reading():
            scene = Scene(str(item.content.get("id")), item.content.get("properties") or {})
            options = [
                (asset, part) for asset in self._assets[item] for part in self._bands(item, asset, scene)
            ]
            # A band may be offered at several resolutions, in several formats, and again in a composite.
            counts = Counter(asset.key for asset, _ in options)
            best: dict[object, Part] = {}
            for asset, part in sorted(
                options, key=lambda each: (_gsd(*each), counts[each[0].key], each[0].format != "GTiff")
            ):
                place = part.band, part.t and part.t.labels, asset.key if format_of(asset.key) else None
                if (
                    best.setdefault(place, part) is not part
                    and counts[asset.key] == 1
                    and asset.key != part.band
                ):
                    best[asset.key] = replace(part, band=Band(asset.key))
                    self._found.unlisted.add(asset.key)
            order = {part.band: None for _, part in options}
            return sorted(best.values(), key=lambda part: [*order, part.band].index(part.band))

    def _bands(self, item: Document, asset: Asset, scene: Scene) -> Iterator[Part]:
        sole = len(self._assets[item]) == 1 or bool(format_of(asset.key))
        location, layers = self._open(item, asset, asset.format not in IMAGES or (sole and not asset.bands))
        stated = assets.band_order(item.parent.content) if item.parent and sole else []
        count = len(layers) if layers else len(asset.bands) or len(stated) or 1
        own = [layer.band for layer in layers] if layers else [None] * count
        positions = _positions(asset, own, item)
        times = asset.times() or list(filter(None, [split(asset.key).date]))
        companions = tuple(each.source for each in (item, item.parent) if each)
        for index, position in enumerate(positions):
            fields = asset.band(position)
            name = fields.get("name") or _name(asset, own, index, stated, sole)
            band = _band(str(name), fields, _other_names(asset) if count == 1 else [])
            band.backscatter = backscatter(asset, band)
            told = declared(item, asset, band, fields, self._served)
            layer, unopened = (
                (layers[index], None) if layers else _unopened(item, asset, location, index, count, told)
            )
            t = layer.t or on(next(iter(times), None))
            if t and unopened and asset.format not in IMAGES:  # it has dates of its own, between these
                t = replace(t, labels=tuple(sorted(set(times))))
            yield Part(band, t, layer, told, scene, companions, unopened)

    def _open(self, item: Document, asset: Asset, needed: bool) -> tuple[Path | str, list[Layer] | None]:
        href = item.resolve(asset.href)
        # A download keeps its STAC, which still points to where the files came from.
        if isinstance(item.source, File) and self._copies[copy := _copy(item.source.path, asset.href)] == 1:
            href = str(copy) if asset.href and copy.exists() and not Path(href).exists() else href
        if not asset.href:
            return "", None
        location = self._access.locate(href)
        try:
            return location, self._probe(
                location, asset.format, needed or (isinstance(location, Path) and not asset.bands)
            )
        except OpenEOError as error:
            if needed and not self._served:
                raise
            self._found.notes.append(Note(f"The jobs that need this will fail. {error.message}"))
            return location, None


def _copy(document: Path | str, href: str) -> Path:
    name = unquote(urlsplit(href).path) if "://" in href else href.replace("\\", "/")
    return Path(document).parent / name.rstrip("/").rpartition("/")[2]


def _positions(asset: Asset, own: Sequence[str | None], item: Document) -> list[int | None]:
    """For each band of a file, which of the declared ones it is."""
    names = [band.get("name") for band in asset.bands]
    if asset.format not in IMAGES and any(own) and not (len(own) == len(names) == 1):
        return [names.index(name) if name in names else None for name in own]
    if names and len(names) != len(own):
        raise unreadable(
            item.source.path, f"'{asset.key}' declares {len(names)} bands, and its file has {len(own)}"
        )
    return list(range(len(own))) if names else [None] * len(own)


def _name(asset: Asset, own: Sequence[str | None], index: int, stated: list[str], sole: bool) -> str:
    """Of a band that its asset does not name."""
    described = all(own) and len(set(own)) == len(own)
    if described and (asset.format not in IMAGES or len(own) > 1 or own[0] in stated):
        return str(own[index])
    if sole and len(stated) == len(own):
        return stated[index]
    if format_of(asset.key):  # a file's name
        key = (described and own[0]) or split(split_ending(asset.key)[0]).band or "B1"
    else:
        key = _VARIANT.sub("", asset.key) or asset.key
    return key if len(own) == 1 else f"{key}_{index + 1}"


def _other_names(asset: Asset) -> list[str]:
    """Its key, and ESA's name for it, which Earth Search has only in the file's."""
    stem = split_ending(asset.href.rpartition("/")[2])[0]
    return [asset.key] * (not format_of(asset.key)) + [stem] * (stem in sentinel2.REFLECTANCES)


def _band(name: str, fields: dict[str, Any], others: list[str]) -> Band:
    common_name, wavelength = fields.get("common_name"), fields.get("center_wavelength")
    aliases = [*(fields.get("aliases") or ()), *others]
    unique = tuple(dict.fromkeys(str(alias) for alias in aliases if alias != name))
    return Band(name, common_name and str(common_name), unique, wavelength and float(wavelength))


def _gsd(asset: Asset, part: Part) -> float:
    if not part.unopened or part.unopened.has_grid:
        return round(part.layer.x.pixel_size(), 9)
    named = re.search(r"_(\d+)m$", asset.key)
    return float(named[1] if named else asset.fields.get("gsd") or 0)


def _unopened(
    item: Document, asset: Asset, location: Path | str, index: int, count: int, told: Declared
) -> tuple[Layer, Unopened]:
    """A layer as its STAC describes it, and what it takes to open the real one."""
    try:
        grid = assets.grid(asset)
    except CRSError:
        grid = None
    y, x = grid or assets.outline(item)
    kind = str(asset.band(index if asset.bands else None).get("data_type"))
    has_type = bool(re.fullmatch(r"u?int(8|16|32|64)|float(32|64)", kind))
    packing = Packing(
        np.dtype(kind if has_type else "uint16" if told.nodata + told.usual_nodata == (0,) else "float32")
    )
    name = without_secrets(str(location))
    layer = Layer(
        File(Path(name), 0, 0, 0, 0),
        None,
        None,
        y,
        x,
        packing,
        partial(fail, unreadable(name, "it is not open")),
    )
    return layer, Unopened(location, asset.format, index, count, grid is not None, has_type)
