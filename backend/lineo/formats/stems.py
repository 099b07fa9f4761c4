"""The starts of the names of a run's files."""

import re
from collections import Counter
from typing import Any

from lineo.formats.csv import CSV
from lineo.formats.format import Format
from lineo.formats.json import JSON
from lineo.formats.netcdf import NETCDF
from lineo_processes.cubes.cube import Cube
from lineo_processes.errors import invalid

PREFIX = r"\w[\w\-. ]{0,149}"
_RESERVED = ("provenance", "collection")  # the names of a run's other files


def usual_stem(data: Any, format: Format) -> str:
    """The Copernicus Data Space's, since notebooks open the files that they download by name."""
    kinds = {each.type for each in data.dimensions} if isinstance(data, Cube) else set()
    return "timeseries" if {"geometry", "temporal"} <= kinds and format in (JSON, CSV, NETCDF) else "openEO"


class Stems:
    """Gives none twice, even where a file system ignores case."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED)
        self._tried = Counter[str]()  # by prefix, so that many results with one do not each count from 1

    def take(self, options: dict[str, Any], usual: str) -> str:
        prefix = _prefix(options, usual)
        while True:
            self._tried[prefix.casefold()] += 1
            number = self._tried[prefix.casefold()]
            stem = prefix if number == 1 else f"{prefix}-{number}"
            if stem.casefold() not in self._taken:
                self._taken.add(stem.casefold())
                return stem


def _prefix(options: dict[str, Any], usual: str) -> str:
    if (prefix := options.get("filename_prefix")) is None:
        return usual
    if not isinstance(prefix, str) or not re.fullmatch(PREFIX, prefix) or len(prefix.encode()) > 150:
        reason = "'filename_prefix' takes up to 150 bytes of letters, digits, spaces, '_', '-' and '.'."
        raise invalid("options", reason)
    return prefix.replace(".stac-item", "_stac-item")  # which marks the STAC items
