"""A product's format: one cloud-optimised GeoTIFF for each band."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lineo.formats import images
from lineo.formats.encoding import wider
from lineo.formats.format import Format, with_ending
from lineo.formats.geotiff import GEOTIFF
from lineo.formats.labelled import free_name
from lineo.record import Written
from lineo_processes.cubes.cube import Cube, Encoding
from lineo_processes.cubes.layout import take


def _write(dated: bool, cube: Cube, values: np.ndarray, stem: Path, options: dict[str, Any]) -> list[Written]:
    banded, bands = images.arrange(cube)[1], images.image_bands(cube, options)
    written, taken = [], set[str]()
    for index, (name, band) in zip(np.ndindex(*map(len, banded)), bands.items(), strict=True):
        one, place = cube, [slice(None)] * values.ndim
        for dimension, at in zip(banded, index, strict=True):
            one, place[cube.axis(dimension.name)] = take(one, dimension.name, [at]), slice(at, at + 1)
        safe = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:60]
        # Some file systems ignore case.
        taken.add(free := free_name(safe.lower(), taken))
        own = with_ending(stem, f"_{safe}{free[len(safe) :]}")
        one = replace(one, encodings=(_with_room_for_gaps(band.hint),))
        files = GEOTIFF.writer(
            one, values[tuple(place)], own, options | {"bands_metadata": {band.label: band.metadata}}
        )
        if len(files) == 1 and not dated:  # the stem has the period
            files = [replace(files[0], path=files[0].path.replace(with_ending(own, ".tif")))]
        written += files
    return written


def _with_room_for_gaps(hint: Encoding) -> Encoding:
    """All tiles must have one type and one no-data value, so neither may depend on a tile's own values."""
    if hint.dtype.kind == "f" or hint.nodata is not None:
        return hint
    if hint.dtype.kind == "b":
        return hint._replace(dtype=np.dtype(np.uint8), nodata=255)
    dtype = wider(hint.dtype)
    return hint._replace(dtype=dtype, nodata=None if dtype.kind == "f" else np.iinfo(dtype).min)


def bandwise(dated: bool) -> Format:
    """If it is `dated`, a file's name has its date even where there is just one."""
    return replace(GEOTIFF, name="GTiff by band", writer=partial(_write, dated))
