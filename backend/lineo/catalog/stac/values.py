"""What STAC declares of a band's values, with what is known of Sentinel-2 and Landsat."""

import math
import re
from pathlib import Path
from typing import Any

from lineo.catalog.naming import sentinel2
from lineo.catalog.part import Declared, Scaling
from lineo.catalog.stac import assets
from lineo.catalog.stac.assets import Asset
from lineo.catalog.stac.documents import Document
from lineo_processes.cubes.dimension import Band

_SENTINEL_2 = re.compile(r"(?i)sentinel[-_ ]?(2|s2)|(?<![a-z\d])S2[A-D]?(?![a-z\d])")
_LANDSAT = re.compile(r"(?i)landsat")
_SPECTRAL = re.compile(
    r"(?i)(SR_|ST_)?B(\d\d?|8A)|coastal|blue|green|red(edge\d*)?|nir(0\d)?|[sl]wir\d*|cirrus|pan"
)
# Earth Search took the offset out of its COGs and went on declaring it. Its maintainers say to trust these.
_REMOVED = ("earthsearch:boa_offset_applied", "sentinel:boa_offset_applied")
_BASELINES = ("s2:processing_baseline", "sentinel:processing_baseline", "processing:version")


def declared(item: Document, asset: Asset, band: Band, fields: dict[str, Any], served: bool) -> Declared:
    scale, offset = float(fields.get("scale", 1)), float(fields.get("offset", 0))
    if not (scale and math.isfinite(scale) and math.isfinite(offset / scale)):
        raise ValueError(f"'{asset.key}' has the scale {scale} and the offset {offset}")
    spectral = any(_SPECTRAL.fullmatch(name or "") for name in (band, band.common_name))
    signs = _signs(item)
    is_sentinel_2 = bool(
        _SENTINEL_2.search(signs) or any(key in asset.fields for key in (*_REMOVED, _BASELINES[0]))
    )
    is_reflectance = is_sentinel_2 and spectral and not str(fields.get("data_type")).startswith("float")
    if asset.format == "GTiff" and any(str(asset.fields.get(key)).lower() == "true" for key in _REMOVED):
        offset, fields = 0.0, fields | {"offset": 0}
    implied, known = _reflectance(asset, fields, scale, offset) if is_reflectance else (None, None)
    if implied and served:
        scale, offset = implied
    is_product = is_sentinel_2 or bool(_LANDSAT.search(signs))
    zero_is_nodata = (spectral and is_product) or (is_sentinel_2 and band.upper() in sentinel2.OTHERS)
    return Declared(
        assets.nodata(fields),
        usual_nodata=(0,) if zero_is_nodata and "nodata" not in fields else (),
        scaling=None if (scale, offset) == (1, 0) else (scale, offset),
        level=served and is_reflectance,
        units=str(fields["unit"]) if fields.get("unit") else None,
        is_real=(scale, offset) == (1, 0) and "scale" in fields and not is_reflectance,
        implied=None if served else implied,
        offset_known=known,
    )


def _reflectance(
    asset: Asset, fields: dict[str, Any], scale: float, offset: float
) -> tuple[Scaling, bool | None]:
    """Sentinel-2's scaling, and whether its offset is known."""
    if scale == 1:  # an offset with no scale is in stored units
        scale, offset = sentinel2.SCALE, offset * sentinel2.SCALE
    if "offset" in fields:
        return (scale, offset), True
    baseline = next(filter(None, map(asset.fields.get, _BASELINES)), "")
    if re.fullmatch(r"N?\d\d?\.\d\d?", str(baseline)):
        return (scale, sentinel2.baseline_offset(baseline)), True
    # Items that all say nothing are mostly another back-end's results, which are level whatever their dates.
    is_early = sentinel2.is_before_offset(min(asset.times(), default=None))
    return (scale, 0.0), None if is_early or "scale" in fields else False


def backscatter(asset: Asset, band: Band) -> str | None:
    """RTC products and CEOS's normalised radar backscatter are gamma nought, flattened for terrain."""
    kinds = (asset.fields.get(key) for key in ("sar:product_type", "product:type", "card4l:specification"))
    is_power = "power" in str(asset.fields.get("card4l:measurement_convention", "power")).lower()
    is_gamma = "gamma" in str(asset.fields.get("card4l:measurement_type", "gamma")).lower()
    is_flattened = any(str(kind).upper() in ("RTC", "NRB") for kind in kinds) and is_power and is_gamma
    return "gamma0-terrain" if is_flattened and re.fullmatch(r"(?i)(.*[-_])?[HV]{2}", band) else None


def _signs(item: Document) -> str:
    """Wherever the mission may be named."""
    properties, parent = item.properties, item.parent.content if item.parent else {}
    own = [properties.get(key) for key in ("constellation", "platform", "mission")]
    summaries = [(parent.get("summaries") or {}).get(key) for key in ("constellation", "platform")]
    folder = item.source.path.parent.name if isinstance(item.source.path, Path) else None
    return str(
        [*own, *summaries, item.content.get("id"), item.content.get("collection"), parent.get("id"), folder]
    )
