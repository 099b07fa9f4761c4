"""Output formats, one module each."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from lineo.formats.csv import CSV
from lineo.formats.format import Format
from lineo.formats.geojson import GEOJSON
from lineo.formats.geotiff import GEOTIFF
from lineo.formats.json import JSON
from lineo.formats.netcdf import NETCDF
from lineo.formats.parquet import PARQUET
from lineo.formats.png import PNG
from lineo.formats.zarr import ZARR
from lineo_processes.cubes.cube import Cube
from lineo_processes.errors import invalid, listing

FORMATS = (GEOTIFF, GEOJSON, NETCDF, JSON, ZARR, PNG, CSV, PARQUET)  # the first that suits is the default
_PREFIX = r"\w[\w\-. ]{0,149}"
OPTIONS = {
    "filename_prefix": {
        "description": "The start of each file's name.",
        "type": "string",
        "pattern": f"^{_PREFIX}$",
        "default": "openEO",
    }
}
_RESERVED = ("provenance", "collection")  # the names of a run's other files


def named(name: str) -> Format:
    spelling = re.sub(r"[-_. ]", "", name).casefold()
    for each in FORMATS:
        if spelling in map(str.casefold, (each.name, *each.aliases)):
            return each
    raise invalid(
        "format", f"there is no format '{name}'. There are {listing(each.name for each in FORMATS)}."
    )


def suitable(data: Any) -> Format:
    return next((each for each in FORMATS if not each.objection(data)), JSON)


def usual_stem(data: Any, format: Format) -> str:
    """The Copernicus Data Space's, since notebooks open the files that they download by name."""
    kinds = {each.type for each in data.dimensions} if isinstance(data, Cube) else set()
    return "timeseries" if {"geometry", "temporal"} <= kinds and format in (JSON, CSV, NETCDF) else "openEO"


def free_stem(options: dict[str, Any], usual: str, taken: Sequence[str]) -> str:
    """A start for file names that no other file of the run has."""
    if (prefix := options.get("filename_prefix")) is None:
        prefix = usual
    if not isinstance(prefix, str) or not re.fullmatch(_PREFIX, prefix) or len(prefix.encode()) > 150:
        reason = "'filename_prefix' takes up to 150 bytes of letters, digits, spaces, '_', '-' and '.'."
        raise invalid("options", reason)
    prefix = prefix.replace(".stac-item", "_stac-item")  # which marks the STAC items
    used = {stem.casefold() for stem in (*taken, *_RESERVED)}
    candidates = itertools.chain([prefix], (f"{prefix}-{number}" for number in itertools.count(2)))
    return next(stem for stem in candidates if stem.casefold() not in used)
