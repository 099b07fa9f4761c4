"""The layers of one band, as one lazy cube on a given grid and time axis."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

import numpy as np

from lineo import parallel
from lineo.sources.describe import blaming
from lineo.sources.files import File
from lineo.sources.layer import Layer
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo.sources.web import CONNECTIONS
from lineo_processes.cubes.cube import Cube, Recipe, common_encoding
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.grid import nearest
from lineo_processes.cubes.instant import Instant
from lineo_processes.cubes.layout import NOWHERE
from lineo_processes.cubes.pixelwise import pixelwise
from lineo_processes.cubes.region import Positions, Region, as_array, shape
from lineo_processes.errors import OpenEOError, listing


@dataclass
class Touched:
    """What was really read."""

    files: set[File | Remote] = field(default_factory=set)
    companions: set[File | Remote] = field(default_factory=set)  # that describe them
    bands: set[str] = field(default_factory=set)
    times: set[Instant] = field(default_factory=set)
    values: int = 0  # read from them
    watch: Callable[["_Piece", np.ndarray], None] | None = None  # hears of the stored values too

    def summary(self) -> dict[str, object]:
        dates = (
            {"dates": len(self.times), "from": str(min(self.times)), "to": str(max(self.times))}
            if self.times
            else {}
        )
        return {"bands": sorted(self.bands), **dates, "files": len(self.files), "values": self.values}

    def __str__(self) -> str:
        dates = f" on {len(self.times)} dates" if len(self.times) > 1 else ""
        return (
            f"{listing(sorted(self.bands))}{dates} from {len(self.files)} file{'s' * (len(self.files) > 1)}"
        )


@dataclass(frozen=True)
class _Span:
    """How some of the grid's pixels map to a file's, along one axis."""

    window: range  # to read
    target: slice  # the grid's pixels that the file covers
    order: np.ndarray | None  # for each of those, its place in the window; None if that is its own


@dataclass(frozen=True)
class _Piece:
    """What one layer gives to a block."""

    layer: Layer
    places: list[int]  # in the block's dates
    steps: list[int]  # in the layer's own
    down: _Span
    across: _Span


class Mosaic:
    """Where layers overlap, the first wins. Unless they are `scenes`, those on one grid may not disagree."""

    def __init__(
        self,
        layers: Sequence[Layer],
        t: Dimension | None,
        grid: tuple[Dimension, Dimension],
        scenes: bool,
        reading: Reading,
        touched: Touched,
    ) -> None:
        self._layers, self._t, (self._y, self._x) = layers, t, grid
        self._scenes, self._reading, self._touched = scenes, reading, touched
        self._packings = list(dict.fromkeys(layer.packing for layer in layers))
        self._dtype = np.result_type(*(packing.dtype for packing in self._packings))
        self._span = lru_cache(maxsize=4096)(_span)
        self._threads = CONNECTIONS if any(isinstance(layer.file, Remote) for layer in layers) else 1
        # A row for each date that a layer has: that date, the layer, and the layer's own step.
        dates = cache(lambda own: [t.position(time) or 0 for time in own.labels] if t else [0])
        rows = [
            (date, index, step)
            for index, each in enumerate(layers)
            for step, date in enumerate(dates(each.t))
        ]
        self._rows = np.array(sorted(rows), np.intp)
        self._starts = np.searchsorted(self._rows[:, 0], np.arange((len(t) if t else 1) + 1))
        edges = cache(Dimension.edges)
        self._edges = np.array([(*edges(layer.y), *edges(layer.x)) for layer in layers])
        self._uniform = (
            len(self._packings) == 1
            and (np.diff(self._starts) == 1).all()
            and all(_covers(*pair) for each in layers for pair in ((each.y, self._y), (each.x, self._x)))
        )
        self._as_read = self._packings[0].as_read if self._uniform else self._dtype

    def cube(self) -> Cube:
        """Where the files are alike, a block is held as it is stored and unpacked strip by strip."""
        dimensions = (self._t, self._y, self._x) if self._t else (self._y, self._x)
        encodings = (common_encoding([packing.encoding for packing in self._packings]),)
        read = Cube(
            dimensions, self._as_read, lambda region: Recipe((), lambda: self._read(region)), encodings
        )
        if not self._uniform:
            return read
        return pixelwise(self._packings[0].unpack, [read], encodings, promote=False, dtype=self._dtype)

    def _read(self, region: Region) -> np.ndarray:
        dates, rows, columns = region if self._t else (range(1), *region)
        size = (len(dates), len(rows), len(columns))
        pieces = self._pieces(dates, rows, columns)
        if self._uniform:
            block = np.empty(size, self._as_read)
            parallel.each(lambda piece: self._place(piece, block), pieces, self._threads)
            return block.reshape(shape(region))
        block = np.full(size, np.nan, self._as_read)
        for start in range(0, len(pieces), self._threads):
            batch = pieces[start : start + self._threads]
            for piece, stored in zip(batch, parallel.each(self._values, batch, self._threads), strict=True):
                for place, plane in zip(piece.places, piece.layer.packing.unpack(stored), strict=True):
                    self._paste(
                        piece.layer, dates[place], plane, block[place, piece.down.target, piece.across.target]
                    )
        return block.reshape(shape(region))

    def _pieces(self, dates: Positions, rows: Positions, columns: Positions) -> list[_Piece]:
        """One for each layer that the block needs, in their order."""
        wanted = as_array(dates)
        found = self._rows[self._starts[wanted[0]] : self._starts[wanted[-1] + 1]]
        if not isinstance(dates, range):
            found = found[np.isin(found[:, 0], wanted)]
        if not self._uniform:
            for side, axis, along in (0, self._y, rows), (2, self._x, columns):
                low, high = sorted([axis.labels[along[0]], axis.labels[along[-1]]])
                edges = self._edges[found[:, 1], side : side + 2]
                found = found[(edges[:, 0] <= high + axis.tolerance) & (edges[:, 1] >= low - axis.tolerance)]
        grouped: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for place, (_, index, step) in zip(
            np.searchsorted(wanted, found[:, 0]).tolist(), found.tolist(), strict=True
        ):
            grouped[index][0].append(place)
            grouped[index][1].append(step)
        pieces = []
        for index, (places, steps) in sorted(grouped.items()):
            layer = self._layers[index]
            down, across = self._span(layer.y, self._y, rows), self._span(layer.x, self._x, columns)
            if down and across:
                pieces.append(_Piece(layer, places, steps, down, across))
        return pieces

    def _place(self, piece: _Piece, block: np.ndarray) -> None:
        first, last = piece.places[0], piece.places[-1]
        if piece.down.order is None and piece.across.order is None and last - first + 1 == len(piece.places):
            self._fetch(piece, block[first : last + 1])
        else:
            block[piece.places] = self._values(piece)

    def _values(self, piece: _Piece) -> np.ndarray:
        size = len(piece.steps), len(piece.down.window), len(piece.across.window)
        values = np.empty(size, piece.layer.packing.as_read)
        self._fetch(piece, values)
        for axis, span in (1, piece.down), (2, piece.across):
            values = values if span.order is None else values.take(span.order, axis)
        return values

    def _paste(self, layer: Layer, date: int, plane: np.ndarray, target: np.ndarray) -> None:
        """Fill the gaps. Files that all have one grid are no tiles: if they disagree, they are two things."""
        indices = self._rows[self._starts[date] : self._starts[date + 1], 1]
        if len(indices) == 1:
            target[...] = plane
            return
        if not self._scenes and ((target < plane) | (target > plane)).any():
            others = [self._layers[index] for index in indices]
            if all(each.y.matches(layer.y) and each.x.matches(layer.x) for each in others):
                message = (
                    f"The files {listing(each.file.path for each in others)} hold different values of "
                    f"'{layer.band}' for the same place and time. Put them in separate collections, or give "
                    "a 'pattern' in collection.toml that tells them apart."
                )
                raise OpenEOError("FileContentInvalid", message)
        gaps = np.isnan(target)
        if layer.packing.filler is not None:
            gaps |= (target == layer.packing.filler) & ~np.isnan(plane)
        np.copyto(target, plane, where=gaps)

    def _fetch(self, piece: _Piece, out: np.ndarray) -> None:
        layer, touched = piece.layer, self._touched
        touched.files.add(layer.file)
        touched.companions.update(layer.companions)
        touched.values += out.size
        touched.bands.add(str(layer.band))
        touched.times.update(layer.t.labels[step] for step in piece.steps if layer.t)
        with blaming(layer.file):
            layer.read(piece.steps, piece.down.window, piece.across.window, out, self._reading)
        if touched.watch:
            touched.watch(piece, out)


@lru_cache(maxsize=64)
def _covers(own: Dimension, target: Dimension) -> bool:
    return bool((nearest(own, np.array([target.labels[0], target.labels[-1]])) != NOWHERE).all())


def _span(own: Dimension, target: Dimension, along: Positions) -> _Span | None:
    sources = nearest(own, target.coordinates[as_array(along)])
    covered = np.flatnonzero(sources != NOWHERE)
    if not len(covered):
        return None
    sources = sources[covered]
    window = range(sources.min(), sources.max() + 1)
    order = None if (np.diff(sources) == 1).all() else sources - window.start
    return _Span(window, slice(covered[0], covered[-1] + 1), order)
