"""CSV: a cube in long form."""

from __future__ import annotations

import csv
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from lineo.formats.features import has_values
from lineo.formats.format import Format, with_ending
from lineo.formats.options import FEATURE_ID
from lineo.formats.pieces import Piece, streamed
from lineo.formats.table import Labels, as_text, long_form
from lineo.lazy import arrow_csv, pa, pc
from lineo.record import Written
from lineo_processes.cubes.cube import Cube
from lineo_processes.cubes.features import shapes_of

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?([eE][+-]?\d+)?$"


def _write(cube: Cube, values: np.ndarray, stem: Path, options: dict[str, Any]) -> list[Written]:
    shapes = None
    if cube.geometries is not None and not has_values(cube, values):
        shapes = pa.array(shapely.to_wkt(shapes_of(cube.geometries), rounding_precision=-1), pa.string())
    table = long_form(cube, values, as_text, shapes)
    labels = {name: each for name, each in table.columns.items() if isinstance(each, Labels)}
    safe = {name: each._replace(items=_inert(each.items)) for name, each in labels.items()}
    table = replace(table, columns=table.columns | safe)

    def lines(piece: Piece) -> pa.Buffer:
        buffer = pa.BufferOutputStream()
        arrow_csv.write_csv(table.rows(piece), buffer, arrow_csv.WriteOptions(include_header=False))
        return buffer.getvalue()

    path = with_ending(stem, ".csv")
    with path.open("w", encoding="utf-8", newline="") as header:
        csv.writer(header, lineterminator="\n").writerow(_inert(pa.array(list(table.columns))).to_pylist())
    with path.open("ab") as stream:
        stream.writelines(streamed(lines, table.pieces(), share=2))
    return [Written(path, cube.dimensions, table.bands)]


def _inert(items: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if not pa.types.is_string(items.type):
        return items
    active = pc.and_not(*(pc.match_substring_regex(items, each) for each in (_FORMULA, _NEGATIVE_NUMBER)))
    return pc.if_else(active, pc.binary_join_element_wise("'", items, ""), items)


CSV = Format(
    "CSV",
    "Comma-separated values",
    "text/csv",
    ("table", "vector", "raster"),
    _write,
    options=FEATURE_ID,
    holds_no_features=True,
)
