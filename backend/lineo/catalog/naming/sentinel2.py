"""Sentinel-2: its bands, the names of its files, and the offset in their values.

Since processing baseline 04.00 (January 2022, and all scenes reprocessed after it) ESA adds 1000 to each
reflectance. Its metadata gives that as BOA_ADD_OFFSET or RADIO_ADD_OFFSET.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from lineo.catalog import settings
from lineo.catalog.naming.bands import words
from lineo.catalog.naming.dates import split
from lineo.catalog.naming.product import Recognised
from lineo.catalog.part import Declared, Note, Part, Scene
from lineo.catalog.survey import Survey
from lineo.sources.describe import blaming
from lineo.sources.files import File
from lineo.sources.layer import Layer
from lineo_processes.cubes.dimension import Band
from lineo_processes.cubes.instant import Instant

SCALE = 0.0001
# In the order of their `band_id`. Common names from the STAC EO extension, and the centre wavelengths of
# Sentinel-2A in micrometres from ESA.
REFLECTANCES = {
    "B01": ("coastal", 0.4427),
    "B02": ("blue", 0.4924),
    "B03": ("green", 0.5598),
    "B04": ("red", 0.6646),
    "B05": ("rededge", 0.7041),
    "B06": ("rededge", 0.7405),
    "B07": ("rededge", 0.7828),
    "B08": ("nir", 0.8328),
    "B8A": ("nir08", 0.8647),
    "B09": ("nir09", 0.9451),
    "B10": ("cirrus", 1.3735),
    "B11": ("swir16", 1.6137),
    "B12": ("swir22", 2.2024),
}
OTHERS = ("SCL", "AOT", "WVP")
PREVIEWS = re.compile(r"(?i)(^|_)(TCI|PVI)(_\d+m)?$|^MSK_|-ql$")

_DERIVED = {"MASK", "MSK", "QA", "QUALITY", "DIFF", "STD", "COUNT"}
_PREFIX = re.compile(r"S2[-_]L(1C|2A)[-_]")
_PRODUCT = re.compile(r"(?i)S2[A-D]_(MSIL|OPER|T?\d\d?[A-Z]{3}_)")
_SCENE = re.compile(rf"{_PRODUCT.pattern}|(?<![A-Z])T\d\d[A-Z]{{3}}_\d{{8}}T\d{{6}}")
_LEVEL = re.compile(r"(?i)(?:MSI|_)(L1C|L2A)(?![^\W_])")
_TILE = re.compile(r"(?i)(?<![A-Z\d])T?(\d\d[A-Z]{3})_")
_BASELINE = re.compile(r"(?i)_N(\d\d)\.?(\d\d)(?:_|$)")
_METADATA = re.compile(r"(?i)(.*_)?MTD_MSIL(1C|2A)\.xml|product[-_]metadata\.xml")


def describe_bands(bands: Iterable[Band]) -> list[Band]:
    """With common names if they are Sentinel-2's. B04 alone does not say so: other sensors have one too."""
    short = {band: _PREFIX.sub("", band) for band in bands}
    present = {name.upper() for name in short.values()}
    if any(band.common_name for band in short) or not (
        any(band != name for band, name in short.items())
        or present & {"SCL", "B8A"}
        or ("B08" in present and present <= REFLECTANCES.keys())
    ):
        return list(short)
    return [
        _band(band, name.upper(), (*band.aliases, *[name] * (name != band))) for band, name in short.items()
    ]


@cache
def _band(name: str, key: str, aliases: tuple[str, ...] = ()) -> Band:
    common_name, wavelength = REFLECTANCES.get(key, (None, None))
    return Band(name, common_name, aliases, wavelength)


def baseline_offset(baseline: Any) -> float:
    return -0.1 if float(str(baseline).lstrip("Nn")) >= 4 else 0.0


def is_before_offset(date: Instant | None) -> bool:
    return bool(date and date < Instant(2022, 1, 25))


def finest(parts: Sequence[Part]) -> list[Part]:
    """A product repeats its bands at coarser resolutions. Of two processings of a scene, the later wins."""
    tiles = [part for part in parts if part.scene and "tileId" in part.scene.properties]
    sizes: dict[object, float] = {}
    for part in tiles:
        size = part.layer.x.pixel_size()
        sizes[part.scene, part.band] = min(size, sizes.get((part.scene, part.band), size))
    coarse = {part for part in tiles if part.layer.x.pixel_size() > 1.5 * sizes[part.scene, part.band]}
    return sorted((part for part in parts if part not in coarse), key=_baseline, reverse=True)


def _baseline(part: Part) -> str:
    return part.scene.properties.get("s2:processing_baseline", "") if part.scene else ""


def _named_band(stem: str) -> str | None:
    """`B04_10m` and `B04_clip` are that band. `B04_mask` and `B08_B04` are not."""
    spelled = [re.sub(r"^B(\d)$", r"B0\1", word) for word in words(stem.upper())]
    bands = [word for word in spelled if word in REFLECTANCES or word in OTHERS]
    return bands[0] if len(bands) == 1 and _DERIVED.isdisjoint(spelled) else None


class Sentinel2:
    """Recognises the files of one collection."""

    def __init__(self, survey: Survey, root: Path) -> None:
        self._survey, self._root = survey, root
        self._metadata = cache(self._find_metadata)
        self._scenes: dict[tuple[object, ...], Scene] = {}

    def holds(self, path: Path, names: tuple[str, ...]) -> bool:
        return any(map(_SCENE.search, names)) or self._metadata(path.parent) is not None

    def recognise(self, path: Path, names: tuple[str, ...], layer: Layer | None) -> Recognised | None:
        """`names` are the file's folders and its stem."""
        band = _named_band(names[-1])
        if band is None or not self.holds(path, names) or (layer and layer.packing.stored.kind == "f"):
            return None
        file, stated = self._metadata(path.parent) or (None, {})
        # A granule's folder has a time of its own, and the product's is the one that its tiles share.
        products = [name for name in names if _PRODUCT.match(name)]
        dates = [split(name).date for name in (names[-1], *products, stated.get("PRODUCT_START_TIME", ""))]
        date = max(filter(None, dates[:2]), default=None) or next(filter(None, dates), None)
        named = next(filter(None, map(_BASELINE.search, names)), None)
        baseline = stated.get("PROCESSING_BASELINE") or (named and f"{named[1]}.{named[2]}")
        scene = self._scene(names, date, baseline, stated)
        found = Recognised("Sentinel-2", _band(band, band), date, scene, Declared(usual_nodata=(0,)))
        if band not in REFLECTANCES:
            return found
        offset = _offset(band, stated, baseline, layer)
        known = offset is not None or is_before_offset(date)
        declared = found.declared._replace(scaling=(SCALE, offset or 0.0), level=True, offset_known=known)
        return found._replace(declared=declared, companions=(file,) if file else ())

    def _scene(
        self, names: tuple[str, ...], date: Instant | None, baseline: Any, stated: dict[str, str]
    ) -> Scene:
        tile = next((match[1].upper() for match in map(_TILE.search, names[::-1]) if match), None)
        product = next((name for name in names[:-1] if _PRODUCT.match(name)), None)
        level = next((match[1].upper() for match in map(_LEVEL.search, names[::-1]) if match), None)
        cloud_cover = stated.get("Cloud_Coverage_Assessment")
        properties = {
            "constellation": "sentinel-2",
            "platform": product and f"sentinel-{product[1:3].lower()}",
            "grid:code": tile and f"MGRS-{tile}",
            "tileId": tile,  # as the Copernicus Data Space calls it
            "processing:level": level,
            "s2:processing_baseline": baseline,
            "eo:cloud_cover": float(cloud_cover) if cloud_cover else None,
        }
        known = {key: value for key, value in properties.items() if value is not None}
        return self._scenes.setdefault(
            (product, date, *known.values()), Scene(product or f"{tile} {date}", known)
        )

    def _find_metadata(self, folder: Path) -> tuple[File, dict[str, str]] | None:
        """The nearest product metadata, and the text of its elements."""
        for path in (
            path for name, path in self._survey.listing(folder).items() if _METADATA.fullmatch(name)
        ):
            with blaming(file := self._survey.file(path)):
                elements = ElementTree.parse(path).iter()
                return file, {
                    each.tag.rpartition("}")[2] + each.get("band_id", ""): (each.text or "").strip()
                    for each in elements
                }
        return self._metadata(folder.parent) if self._root in folder.parents else None


DOUBT = Note(
    "Nothing says whether these Sentinel-2 files still hold ESA's offset of 1000, so their values are as "
    "stored. If they do, keep MTD_MSIL2A.xml with each scene, or state it. "
    + settings.line("assumed_offset = -0.1"),
    warns=True,
)


def _offset(band: str, stated: dict[str, str], baseline: Any, layer: Layer | None) -> float | None:
    """In reflectance. None if nothing states it."""
    if layer and (layer.packing.scale, layer.packing.offset) != (1, 0):
        return layer.packing.offset * SCALE / layer.packing.scale
    position = list(REFLECTANCES).index(band)
    stated = stated | dict(layer.tags if layer else ())
    for key in (f"{kind}_ADD_OFFSET{index}" for kind in ("BOA", "RADIO") for index in ("", position)):
        if stated.get(key):
            return float(stated[key]) / 10_000
    if baseline := baseline or stated.get("PROCESSING_BASELINE"):
        return baseline_offset(baseline)
    return 0.0 if stated else None
