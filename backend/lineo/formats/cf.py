"""A cube by the CF conventions, for netCDF and Zarr.

xarray writes the frame: coordinates, grid mapping and features. Both formats store a band as compressed
chunks, which their libraries would make on one thread, so those are made here.
"""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lineo.formats import cf_frame
from lineo.formats.encoding import encode, settle
from lineo.formats.features import has_values, property_columns
from lineo.formats.labelled import SCALING, UNNAMED, besides_bands, by_band, free_name, saved_bands
from lineo.formats.options import FEATURE_ID, metadata_options
from lineo.formats.pieces import Piece, run_sizes, streamed, tiling
from lineo.lazy import xr
from lineo.version import VERSION
from lineo_processes.cubes.cube import Cube, Encoding
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.errors import listing

_NAME = re.compile(r"\w([^/\\\x00-\x1f\x7f]{0,60}[^/\\\s\x00-\x1f\x7f])?")  # what both formats allow
_SIDE = 512  # of a chunk in y and x
_CHUNK = 2**16  # values, up to which the other dimensions fill a chunk
# HDF5 keeps the first four for itself, and the others say what the values and their places are.
_RESERVED = [
    "CLASS",
    "NAME",
    "DIMENSION_LIST",
    "REFERENCE_LIST",
    "coordinates",
    "grid_mapping",
    "missing_value",
]
OPTIONS = FEATURE_ID | metadata_options(
    {
        "description": "A key is a letter and then up to 63 letters, digits, '_', '-', '.' or ':'. "
        f"{listing(_RESERVED)} are reserved.",
        "pattern": r"^[A-Za-z][A-Za-z0-9_.:-]{0,63}(?!\n)$",
        "not": {"enum": _RESERVED},
    }
)


@dataclass(frozen=True)
class Variable:
    """One band."""

    dimensions: tuple[str, ...]
    values: np.ndarray
    encoding: Encoding
    attributes: dict[str, Any]
    chunk: tuple[int, ...]

    def chunks(self, compress: Callable[[np.ndarray], Any]) -> Iterator[tuple[tuple[int, ...], bytes]]:
        """Where each chunk starts, and its bytes."""

        def stored(piece: Piece) -> tuple[tuple[int, ...], bytes]:
            values = encode(np.asarray(self.values[piece]), self.encoding, self.chunk)
            return tuple(along.start for along in piece), compress(values)

        return streamed(stored, tiling(self.values.shape, self.chunk), share=32)


def objection(cube: Cube) -> str | None:
    if odd := [each.name for each in besides_bands(cube) if _name(each.name, {"crs"}) != each.name]:
        return f"the format does not allow the dimension name {listing(odd)}. Use rename_dimension, or JSON."
    return None


def dataset(
    cube: Cube, values: np.ndarray, options: dict[str, Any], assumed: Mapping[str, Any] | None = None
) -> tuple[xr.Dataset, dict[str, Variable]]:
    """The frame, and the bands by name. `assumed` is as for `settle`."""
    order = sorted(besides_bands(cube), key=lambda each: {"y": 1, "x": 2}.get(each.axis or "", 0))
    frame, links = cf_frame.frame(order)
    frame.attrs |= {"Conventions": "CF-1.9", "source": f"Lineo {VERSION}"}
    frame.attrs |= _attributes(options["file_metadata"] or {})
    taken = {"crs", *map(str, frame.variables)}
    variables: dict[str, Variable] = {}
    bands = zip(saved_bands(cube, options), by_band(cube, values, order), strict=True)
    for (label, hint, metadata), layer in bands if has_values(cube, values) else ():
        attributes: dict[str, Any] = {"long_name": label} | ({"units": hint.units} if hint.units else {})
        # Not as scale_factor and add_offset, which readers would apply.
        attributes |= dict(zip(SCALING, hint.scaling or (), strict=False)) | _attributes(metadata) | links
        taken.add(name := _name(label, taken))
        names = tuple(each.name for each in order)
        variables[name] = Variable(names, layer, settle(layer, hint, assumed), attributes, _chunk(order))
    if geometries := cube.geometries:
        for label, column in property_columns(cube, geometries).items():
            taken.add(name := _name(label, taken))
            frame[name] = geometries.name, cf_frame.plain(column), {"long_name": label}
    return frame, variables


def _name(label: str, taken: Container[str]) -> str:
    label = unicodedata.normalize("NFC", label)  # as netCDF stores it
    return free_name(label if _NAME.fullmatch(label) else re.sub(r"\W", "_", label[:60]) or UNNAMED, taken)


def _chunk(order: list[Dimension]) -> tuple[int, ...]:
    """A small grid with many dates would be thousands of tiny chunks if each held one date."""
    plane = [min(len(each), _SIDE) for each in order if each.axis]
    return (*run_sizes([len(each) for each in order if not each.axis], _CHUNK // math.prod(plane)), *plane)


def _attributes(metadata: dict[str, Any]) -> dict[str, Any]:
    """Text, numbers and lists of numbers stay as they are, and the rest becomes JSON."""

    def fits(value: Any) -> bool:
        items = value if isinstance(value, list) and value else [value]
        return isinstance(value, str) or all(
            type(each) in (int, float) and np.array(each).dtype.kind != "O" for each in items
        )

    return {key: value if fits(value) else json.dumps(value) for key, value in metadata.items()}
