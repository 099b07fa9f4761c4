"""Runs a UDF lazily, on fixed tiles, so that what it sees does not depend on the engine's blocks.

The first tile is run at once, since only that tells the result's labels and type.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lineo_processes.backend import Backend
from lineo_processes.cubes.cube import Cube, Encoding, Recipe, from_array
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.layout import broadcast, joint_dimensions, take
from lineo_processes.cubes.region import Positions, Region, as_array, crop, positions, shape
from lineo_processes.errors import listing
from lineo_processes.udfs.packing import check_fits, described, pack, shown
from lineo_processes.udfs.parcel import Udf, unusable
from lineo_processes.udfs.unpacking import unpack

TILE = 256

_Tile = tuple[int, ...]  # its number along each dimension that is cut


def on_tiles(cube: Cube, udf: Udf, context: Any, backend: Backend, along: str | None = None) -> Cube:
    """A spatial dimension that the UDF works `along` is not cut."""
    return _Tiling(broadcast(cube, joint_dimensions(cube.dimensions)), udf, context, along).result(backend)


class _Tiling:
    def __init__(self, cube: Cube, udf: Udf, context: Any, along: str | None) -> None:
        self.cube, self.udf, self.context, self.along = cube, udf, context, along
        self.cut = [each.name for each in cube.dimensions if each.axis and each.name != along]
        self.key = object()  # on the shelf, which would keep the whole cube alive if it held `self`

    def result(self, backend: Backend) -> Cube:
        focus = backend.focus(self.cube)
        self.first = tuple(focus.get(name, 0) // TILE for name in self.cut)
        check_fits(self._given(self.first), self.cube.dtype, backend.memory, "Load fewer dates or bands")
        self.declared = self.udf.declared(described(self.cube.dimensions), self.context)
        corner = self.cube
        for name, span in self._spans(self.first).items():
            corner = take(corner, name, span)
        values, dimensions = self._run(self.first, backend.compute(corner))
        if corner is self.cube:
            return from_array(values, dimensions)
        self.udf.shelf.put((self.key, self.first), values)
        self.stored, self.dtype = values.dtype, np.result_type(values.dtype, np.float32)
        self.dimensions = tuple(_tiled(self.cube[d.name]) if d.name in self.cut else d for d in dimensions)
        self.axes = [[each.name for each in dimensions].index(name) for name in self.cut]
        return Cube(self.dimensions, self.dtype, self._recipe, (Encoding(self.stored),))

    def _spans(self, tile: _Tile) -> dict[str, range]:
        return {
            name: range(len(self.cube[name]))[number * TILE : (number + 1) * TILE]
            for name, number in zip(self.cut, tile, strict=True)
        }

    def _region(self, tile: _Tile, dimensions: Sequence[Dimension]) -> Region:
        spans = self._spans(tile)
        return tuple(spans.get(each.name, range(len(each))) for each in dimensions)

    def _given(self, tile: _Tile) -> list[Dimension]:
        spans = self._spans(tile)
        return [
            each.select(spans[each.name]) if each.name in spans else each for each in self.cube.dimensions
        ]

    def _run(self, tile: _Tile, block: np.ndarray) -> tuple[np.ndarray, tuple[Dimension, ...]]:
        given = self._given(tile)
        result = self.udf.run(pack(self.cube.numbers(block), given), self.context)
        if not result.array or result.features:
            raise unusable(
                "here it must be a raster cube. Only run_udf on a whole cube may give other things."
            )
        values, dimensions = unpack(result.array, given, self.declared, self.along)
        if lost := [each.name for each in given if each.name in self.cut and each not in dimensions]:
            raise unusable(f"it must have the pixels that the UDF was given, and differs in {listing(lost)}.")
        return values, dimensions

    def _later(self, tile: _Tile, held: Region, block: np.ndarray) -> np.ndarray:
        values, dimensions = self._run(tile, crop(block, held, self._region(tile, self.cube.dimensions)))
        own, first = (
            {shown(each): each.plain_labels() for each in group if each.name not in self.cut}
            for group in (dimensions, self.dimensions)
        )
        if own != first:
            raise unusable(f"every tile must have the same labels. The first had {_told(first, own)}.")
        if self.stored.kind != "f" and not np.can_cast(values.dtype, self.stored):
            known = values[values == values]
            if (known.astype(self.stored) != known).any():
                raise unusable(f"the first tile was {self.stored}, and a later one needs {values.dtype}.")
        values = values.transpose([[d.name for d in dimensions].index(d.name) for d in self.dimensions])
        return values if values.dtype == self.stored else values.astype(self.dtype)

    def _recipe(self, region: Region) -> Recipe:
        tiles = list(itertools.product(*(_numbers(region[axis]) for axis in self.axes)))
        # The planner may take the first tile for a typical one, so that must not look free.
        if not (
            new := [tile for tile in tiles if tile == self.first or (self.key, tile) not in self.udf.shelf]
        ):
            return Recipe((), partial(self._assemble, region, tiles, (), np.empty(0)))
        numbers = dict(zip(self.cut, zip(*new, strict=True), strict=True))
        held = tuple(
            _covered(numbers[each.name], len(each)) if each.name in numbers else range(len(each))
            for each in self.cube.dimensions
        )
        return Recipe([(self.cube, held)], partial(self._assemble, region, tiles, held))

    def _assemble(self, region: Region, tiles: list[_Tile], held: Region, block: np.ndarray) -> np.ndarray:
        result = np.empty(shape(region), self.dtype)
        for tile in tiles:
            values = self.udf.shelf.get((self.key, tile), partial(self._later, tile, held, block))
            whole = self._region(tile, self.dimensions)
            place = tuple(
                slice(*np.searchsorted(as_array(wanted), [have[0], have[-1] + 1]).tolist())
                for wanted, have in zip(region, whole, strict=True)
            )
            part = crop(values, whole, tuple(wanted[at] for wanted, at in zip(region, place, strict=True)))
            if len(tiles) == 1:
                return part.astype(self.dtype, copy=False)
            result[place] = part
        return result


def _tiled(axis: Dimension) -> Dimension:
    """Blocks follow the tiles, and the files' chunks too where those are made of whole tiles."""
    return (
        axis
        if axis.chunk % TILE == axis.chunk_offset % TILE == 0
        else replace(axis, chunk=TILE, chunk_offset=0)
    )


def _numbers(along: Positions) -> Sequence[int]:
    if isinstance(along, range):
        return range(along[0] // TILE, along[-1] // TILE + 1)
    return sorted({position // TILE for position in along})


def _covered(numbers: Sequence[int], length: int) -> Positions:
    spans = [range(length)[number * TILE : (number + 1) * TILE] for number in sorted(set(numbers))]
    if spans[-1].start - spans[0].start == (len(spans) - 1) * TILE:
        return range(spans[0].start, spans[-1].stop)
    return positions(np.concatenate(spans))


def _told(first: dict[str, list[Any]], later: dict[str, list[Any]]) -> str:
    if first.keys() != later.keys():
        return f"the dimensions {listing(first)} besides space, and a later one {listing(later)}"
    name = next(name for name in first if first[name] != later[name])
    return f"{listing(first[name])} in '{name}', and a later one {listing(later[name])}"
