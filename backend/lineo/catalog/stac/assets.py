"""What an item declares about its rasters, in STAC 1.0's words or in 1.1's."""

import itertools
import math
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from lineo.catalog.grid import Grid
from lineo.catalog.stac.documents import Document
from lineo.sources.describe import format_of
from lineo.sources.images import axis
from lineo_processes.cubes.instant import Instant
from lineo_processes.extents import Bounds

_TYPES = {"tiff": "GTiff", "jp2": "JPEG2000", "netcdf": "netCDF", "zarr": "Zarr"}
_PICTURES = {"thumbnail", "overview", "visual", "preview"}
_PREFIX = re.compile(r"^(eo|raster|file):")
_PER_BAND = ("nodata", "data_type", "scale", "offset", "unit")


@dataclass(frozen=True)
class Asset:
    key: str
    href: str
    format: str
    fields: dict[str, Any]  # its own, over those of its item and its collection
    bands: list[dict[str, Any]]  # with no prefixes; empty if none is declared

    def band(self, position: int | None) -> dict[str, Any]:
        shared = {key: value for key, value in plain(self.fields).items() if key in _PER_BAND}
        return shared | (self.bands[position] if position is not None else {})

    def times(self) -> list[Instant]:
        """Its date first, and then the ends of its period."""
        given = (self.fields.get(key) for key in ("datetime", "start_datetime", "end_datetime"))
        return [Instant.parse(text.strip()) for text in given if text]


def plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {_PREFIX.sub("", key): value for key, value in fields.items() if value is not None}


def rasters(item: Document) -> list[Asset]:
    """Without pictures for the eye, unless there is nothing else."""
    templates = (item.parent.content.get("item_assets") if item.parent else None) or {}
    properties = item.content.get("properties") or {}
    found = []
    for key, given in item.content["assets"].items():
        own = templates.get(key, {}) | given
        media_type, href = str(own.get("type")).lower(), own.get("href") or ""
        named = format_of((urlsplit(href).path if "://" in href else href).rstrip("/"))
        if format := next((name for sign, name in _TYPES.items() if sign in media_type), named):
            bands = _merged(bands_of(templates.get(key, {})), bands_of(given))
            found.append(Asset(key, href, format, properties | own, bands))
    data = [each for each in found if not _is_picture(each)] or [
        each for each in found if "thumbnail" not in each.key
    ]
    if len(data) == 1 and not any("name" in band for band in data[0].bands):
        data[0].bands[:] = _merged(bands_of(properties), data[0].bands)
    return data


def _is_picture(asset: Asset) -> bool:
    roles = set(asset.fields.get("roles") or ())
    return asset.key.split("-")[0] in _PICTURES or (bool(roles & _PICTURES) and "data" not in roles)


def bands_of(fields: dict[str, Any]) -> list[dict[str, Any]]:
    lists = (fields.get(key) or [] for key in ("raster:bands", "eo:bands", "bands"))
    # Before STAC 1.0, `eo:bands` were positions in the item's list.
    return _merged(*([plain(band) for band in each if isinstance(band, dict)] for each in lists))


def _merged(*lists: list[dict[str, Any]]) -> list[dict[str, Any]]:
    rows = itertools.zip_longest(*lists, fillvalue={})
    return [{key: value for band in row for key, value in band.items()} for row in rows]


def band_order(fields: dict[str, Any]) -> list[str]:
    """As a collection or an item states it. Clients go by `cube:dimensions` first."""
    dimensions = (fields.get("cube:dimensions") or {}).values()
    stated = [each.get("values") or [] for each in dimensions if each.get("type") == "bands"]
    listed = bands_of(fields.get("summaries") or {}) or bands_of(fields)
    return [
        str(name) for name in (stated[0] if stated else (band["name"] for band in listed if "name" in band))
    ]


def nodata(band: dict[str, Any]) -> tuple[float, ...]:
    values = map(float, np.ravel(band.get("nodata", [])).tolist())
    return tuple(value for value in values if not math.isnan(value))


def grid(asset: Asset) -> Grid | None:
    fields = asset.fields
    crs = fields.get("proj:code") or (fields.get("proj:epsg") and f"EPSG:{fields['proj:epsg']}")
    crs = crs or fields.get("proj:wkt2")
    if not (crs and fields.get("proj:shape")) or "+" in crs.split("[")[0]:
        return None
    rows, columns = map(int, fields["proj:shape"])
    if fields.get("proj:transform"):
        width, _, west, _, height, north = map(float, fields["proj:transform"][:6])
    elif fields.get("proj:bbox"):
        west, south, east, north = flat(fields["proj:bbox"])
        if math.isclose((east - west) / rows, (north - south) / columns):  # some back-ends give x first
            rows, columns = columns, rows
        width, height = (east - west) / columns, (south - north) / rows
    else:
        return None
    if not (width and height and rows > 0 and columns > 0):
        return None
    return axis("y", north, height, rows, 1, crs), axis("x", west, width, columns, 1, crs)


def outline(item: Document) -> Grid:
    """One pixel the size of the item."""
    west, south, east, north = flat(item.content.get("bbox") or (-180, -90, 180, 90))
    width = east - west + 360 * (east < west)
    return (
        axis("y", north, min(south - north, -1e-9), 1, 1, "EPSG:4326"),
        axis("x", west, max(width, 1e-9), 1, 1, "EPSG:4326"),
    )


def flat(box: Any) -> Bounds:
    half = len(box) // 2
    return float(box[0]), float(box[1]), float(box[half]), float(box[half + 1])
