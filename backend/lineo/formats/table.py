"""A cube in long form: a row for each combination of labels, and a column for each band."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lineo.formats.encoding import encode, nullable
from lineo.formats.features import column, has_values, id_column, property_columns
from lineo.formats.labelled import besides_bands, by_band, free_name, is_dated, saved_bands
from lineo.formats.pieces import Piece, runs
from lineo.lazy import pa
from lineo_processes.cubes.cube import Cube, Encoding
from lineo_processes.cubes.dimension import Dimension


class Labels(NamedTuple):
    """A column that has one item for each label of a dimension."""

    axis: int
    items: pa.Array


class Values(NamedTuple):
    values: np.ndarray
    encoding: Encoding


@dataclass(frozen=True)
class Table:
    shape: tuple[int, ...]
    columns: dict[str, Labels | Values]

    @property
    def bands(self) -> dict[str, Encoding]:
        return {name: each.encoding for name, each in self.columns.items() if isinstance(each, Values)}

    def pieces(self, nbytes: int) -> Iterator[Piece]:
        if not all(self.shape):
            return iter([tuple(slice(0, length) for length in self.shape)])
        row = sum(
            _width(each.items) if isinstance(each, Labels) else each.values.itemsize
            for each in self.columns.values()
        )
        return runs(self.shape, nbytes // row)

    def relabelled(self, change: Callable[[pa.Array], pa.Array]) -> Table:
        """Changing a label here is done once, and not for each of its rows."""
        labels = {name: each for name, each in self.columns.items() if isinstance(each, Labels)}
        changed = {name: each._replace(items=change(each.items)) for name, each in labels.items()}
        return replace(self, columns=self.columns | changed)

    def rows(self, piece: Piece) -> pa.Table:
        positions = np.broadcast_arrays(*np.ix_(*(np.arange(along.start, along.stop) for along in piece)))
        return pa.table(
            {
                name: each.items.take(positions[each.axis].ravel())
                if isinstance(each, Labels)
                else with_nulls(each.values[piece], each.encoding)
                for name, each in self.columns.items()
            }
        )


def _width(items: pa.Array) -> int:
    """The bytes that one takes in a row."""
    return (items.indices if pa.types.is_dictionary(items.type) else items).nbytes // len(items) + 1


def long_form(
    cube: Cube, values: np.ndarray, dates: Callable[[Dimension], pa.Array], shapes: pa.Array | None
) -> Table:
    """`dates` spells a dimension's dates, and `shapes` is the column of geometries, if there is to be one."""
    geometries = cube.geometries
    order = sorted(besides_bands(cube), key=lambda each: (not is_dated(each), each is not geometries))
    last = (
        {"geometry": Labels(order.index(geometries), shapes)}
        if geometries is not None and shapes is not None
        else {}
    )
    columns: dict[str, Labels | Values] = dict(last)

    def add(name: str, content: Labels | Values) -> None:
        columns[free_name(name, columns)] = content

    for axis, dimension in enumerate(order):
        if dimension is geometries:
            for name, items in (
                {"feature_index": pa.array(np.arange(len(dimension)))} | id_column(dimension)
            ).items():
                add(name, Labels(axis, items))
        elif is_dated(dimension):
            add(
                "date" if geometries is not None and not axis else dimension.name,
                Labels(axis, dates(dimension)),
            )
        else:
            add(dimension.name, Labels(axis, column(dimension.plain_labels())))
    if has_values(cube, values):
        for band, layer in zip(saved_bands(cube, {}), by_band(cube, values, order), strict=True):
            add(band.label, Values(layer, nullable(layer, band.hint)))
    if geometries:
        for name, items in property_columns(cube, geometries).items():
            add(name, Labels(order.index(geometries), items))
    return Table(
        tuple(map(len, order)), {name: each for name, each in columns.items() if name not in last} | last
    )


def as_text(dates: Dimension) -> pa.Array:
    return pa.array(dates.plain_labels())


def with_nulls(values: np.ndarray, encoding: Encoding) -> pa.Array:
    flat = np.ravel(values)
    return pa.array(encode(flat, encoding), mask=np.isnan(flat))
