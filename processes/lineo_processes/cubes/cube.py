"""The lazy cube.

A cube holds no values. It has dimensions and a recipe, which says for any region what that needs from
other cubes and how to compute it from them. So an engine that asks for one region touches only the
bands, dates and pixels behind it.

A computed region is a block: an array with the cube's axes, and NaN for no-data. A block with no gap
may come in a narrower type than the cube's, such as bool, so arithmetic starts with `Cube.numbers`.
Blocks are shared between steps: never write to one.
"""

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.region import Region, crop
from lineo_processes.errors import OpenEOError, listing

# The graph node being evaluated. Cubes remember it, so that their time and errors go to that node.
current_node: ContextVar[str | None] = ContextVar("current_node", default=None)
_serials = itertools.count()
# Hears of each new cube, so that two evaluations of one graph can name their cubes alike.
on_made: ContextVar[Callable[["Cube"], None] | None] = ContextVar("on_made", default=None)


class Encoding(NamedTuple):
    """How values that no process has changed are best saved."""

    dtype: np.dtype
    nodata: float | None = None
    units: str | None = None
    scaling: tuple[float, float] | None = None  # a scale and an offset that are published, and not applied


BOOLEAN = Encoding(np.dtype(bool))


class Recipe(NamedTuple):
    needs: Sequence[tuple["Cube", Region]]
    compute: Callable[..., np.ndarray]  # takes one block for each need


@dataclass(frozen=True, eq=False)
class Cube:
    dimensions: tuple[Dimension, ...]
    dtype: np.dtype  # of the arithmetic: float32 or float64
    recipe: Callable[[Region], Recipe]
    encodings: tuple[Encoding, ...] = ()  # one for each band or one for all; none for computed numbers
    node: str | None = field(default_factory=current_node.get, init=False)
    serial: int = field(default_factory=_serials.__next__, init=False)  # higher than that of its needs

    def __post_init__(self) -> None:
        if hear := on_made.get():
            hear(self)

    @cached_property
    def whole(self) -> Region:
        return tuple(range(len(dimension)) for dimension in self.dimensions)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dimension.name for dimension in self.dimensions)

    def axis(self, name: str) -> int:
        if name not in self.names:
            message = f"There is no dimension '{name}'. The cube has {listing(self.names)}."
            raise OpenEOError("DimensionNotAvailable", message)
        return self.names.index(name)

    def __getitem__(self, name: str) -> Dimension:
        return self.dimensions[self.axis(name)]

    @property
    def bands(self) -> Dimension | None:
        return next((dimension for dimension in self.dimensions if dimension.type == "bands"), None)

    @property
    def geometries(self) -> Dimension | None:
        return next((dimension for dimension in self.dimensions if dimension.type == "geometry"), None)

    @property
    def is_raster(self) -> bool:
        return {"x", "y"} <= {dimension.axis for dimension in self.dimensions}

    @property
    def grid(self) -> tuple[Dimension, Dimension]:
        """The y and the x dimension."""
        if not self.is_raster:
            message = f"A cube with both spatial dimensions is needed. This one has {listing(self.names)}."
            raise OpenEOError("DimensionNotAvailable", message)
        by_axis = {dimension.axis: dimension for dimension in self.dimensions}
        return by_axis["y"], by_axis["x"]

    def encoding(self, band: int | None = None) -> Encoding:
        """That of one band, or the one that holds them all."""
        if not self.encodings:
            return Encoding(self.dtype)
        if band is not None and len(self.encodings) > 1:
            return self.encodings[band]
        return common_encoding(self.encodings)

    def numbers(self, block: np.ndarray) -> np.ndarray:
        return block.astype(self.dtype, copy=False)


def common_encoding(encodings: Sequence[Encoding]) -> Encoding:
    nodata = next((encoding.nodata for encoding in encodings if encoding.nodata is not None), None)
    units = encodings[0].units if len({encoding.units for encoding in encodings}) == 1 else None
    scaling = encodings[0].scaling if len({encoding.scaling for encoding in encodings}) == 1 else None
    return Encoding(np.result_type(*{encoding.dtype for encoding in encodings}), nodata, units, scaling)


@dataclass(frozen=True, eq=False)
class InMemory:
    """The recipe of a cube that needs no computing."""

    values: np.ndarray

    def __call__(self, region: Region) -> Recipe:
        return Recipe((), lambda: crop(self.values, tuple(map(range, self.values.shape)), region))


def from_array(values: np.ndarray, dimensions: Sequence[Dimension] = ()) -> Cube:
    """A cube of values that are in memory."""
    return Cube(
        tuple(dimensions),
        np.result_type(values.dtype, np.float32),
        InMemory(values),
        (Encoding(values.dtype),),
    )
