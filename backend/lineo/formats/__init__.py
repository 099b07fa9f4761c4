"""Output formats, one module each."""

import re
from typing import Any

from lineo.formats.csv import CSV
from lineo.formats.format import Format
from lineo.formats.geojson import GEOJSON
from lineo.formats.geotiff import GEOTIFF
from lineo.formats.json import JSON
from lineo.formats.netcdf import NETCDF
from lineo.formats.parquet import PARQUET
from lineo.formats.png import PNG
from lineo.formats.stems import PREFIX
from lineo.formats.zarr import ZARR
from lineo_processes.errors import invalid, listing

FORMATS = (GEOTIFF, GEOJSON, NETCDF, JSON, ZARR, PNG, CSV, PARQUET)  # the first that suits is the default
OPTIONS = {
    "filename_prefix": {
        "description": "The start of each file's name.",
        "type": "string",
        "pattern": f"^{PREFIX}$",
        "default": "openEO",
    }
}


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
