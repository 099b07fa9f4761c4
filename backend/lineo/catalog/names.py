"""What file names and band names say."""

import re
from contextlib import suppress
from datetime import datetime

from lineo_processes.cubes.dimension import Band
from lineo_processes.cubes.instant import Instant

_DAY = r"(?P<year>[12]\d{3})(?P<mark>[-._]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)"
_TIME = r"(?:T|_(?=\d{6}))(?P<hour>\d\d)[:-]?(?P<minute>\d\d)?[:-]?(?P<second>\d\d)?"
_END = r"[-_]+[12]\d{3}(?P=mark)\d\d(?P=mark)\d\d"  # of a period, which is known by its start
# In the order in which they are tried.
_DATES = [
    re.compile(rf"(?<!\d){form}(?!\d)")
    for form in (
        rf"{_DAY}{_END}",
        rf"{_DAY}{_TIME}Z?",
        rf"{_DAY}Z?",
        r"(?P<year>(?:19|20)\d\d)[-._](?P<month>\d\d)",
    )
]
_RESOLUTION = re.compile(r"\d+k?m")

# Common names from the STAC EO extension; centre wavelengths of Sentinel-2A in micrometres, from ESA.
_SENTINEL_2 = {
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
_SENTINEL_2_PREFIX = re.compile(r"S2[-_]L(1C|2A)[-_]")


def date_and_band(stem: str) -> tuple[Instant | None, str]:
    """`20240301_B04` and `ndvi_2021-06-01` each give a date and a band. `dem` gives only a band."""
    for match in (match for form in _DATES for match in form.finditer(stem)):
        fields = {
            name: int(digits) for name, digits in match.groupdict().items() if digits and name != "mark"
        }
        with suppress(ValueError):
            moment = datetime(**{"day": 1} | fields)  # type: ignore[arg-type]
            before, after = (text.strip("_-. ") for text in (stem[: match.start()], stem[match.end() :]))
            return Instant.of(moment), before if not after or _RESOLUTION.fullmatch(after) else after
    return None, stem


def natural_order(name: str) -> list[object]:
    """B2 before B10, and B8A between B08 and B09."""
    return [
        int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", name))
    ]


def describe_bands(names: list[str]) -> list[Band]:
    """With common names if they are Sentinel-2's. B04 alone does not say so: other sensors have one too."""
    short = {name: _SENTINEL_2_PREFIX.sub("", name) for name in names}
    present = {name.upper() for name in short.values()}
    is_sentinel_2 = (
        any(name != short[name] for name in names)
        or bool(present & {"SCL", "B8A"})
        or ("B08" in present and present <= _SENTINEL_2.keys())
    )
    bands = []
    for name in names:
        common_name, wavelength = _SENTINEL_2.get(short[name].upper() if is_sentinel_2 else "", (None, None))
        bands.append(Band(name, common_name, (short[name],) if short[name] != name else (), wavelength))
    return bands
