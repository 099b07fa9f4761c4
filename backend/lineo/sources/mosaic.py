"""The layers of one band, as one lazy cube on a given grid and time axis."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from lineo.sources.files import File, unreadable
from lineo.sources.layer import Layer
from lineo.sources.reading import Reading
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

    files: set[File] = field(default_factory=set)
    bands: set[str] = field(default_factory=set)
    times: set[Instant] = field(default_factory=set)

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


class Mosaic:
    def __init__(
        self,
        layers: Sequence[Layer],
        t: Dimension | None,
        y: Dimension,
        x: Dimension,
        reading: Reading,
        touched: Touched,
    ) -> None:
        self._t, self._y, self._x, self._reading, self._touched = t, y, x, reading, touched
        self._packings = list(dict.fromkeys(layer.packing for layer in layers))
        self._dtype = np.result_type(*(packing.dtype for packing in self._packings))
        self._nearest = cache(lambda own, target: nearest(own, target.coordinates))
        # For each date, the layers that have it, and at which of their own steps.
        self._slots: list[list[tuple[Layer, int]]] = [[] for _ in range(len(t) if t else 1)]
        for layer in layers:
            for step, time in enumerate(layer.t.labels if layer.t else [None]):
                self._slots[t.position(time) or 0 if t else 0].append((layer, step))
        grids = {(layer.y, y) for layer in layers} | {(layer.x, x) for layer in layers}
        self._uniform = (
            len(self._packings) == 1
            and all(len(slot) == 1 for slot in self._slots)
            and all((self._nearest(*pair) != NOWHERE).all() for pair in grids)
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
        block = np.empty(size, self._as_read) if self._uniform else np.full(size, np.nan, self._as_read)
        span = cache(self._span)
        for layer, (places, steps) in self._by_layer(dates).items():
            down, across = span(layer.y, self._y, rows), span(layer.x, self._x, columns)
            if not (down and across):
                continue
            self._touched.times.update(layer.t.labels[step] for step in steps if layer.t)
            if not self._uniform:
                planes = layer.packing.unpack(self._values(layer, steps, down, across))
                for place, plane in zip(places, planes, strict=True):
                    self._paste(layer, dates[place], plane, block[place, down.target, across.target])
            elif down.order is None and across.order is None and places[-1] - places[0] + 1 == len(places):
                self._fetch(layer, steps, down, across, block[places[0] : places[-1] + 1])
            else:
                block[places] = self._values(layer, steps, down, across)
        return block.reshape(shape(region))

    def _by_layer(self, dates: Positions) -> dict[Layer, tuple[list[int], list[int]]]:
        """One read for each layer. Where they overlap, the first by path comes first."""
        grouped: dict[Layer, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for place, date in enumerate(dates):
            for layer, step in self._slots[date]:
                grouped[layer][0].append(place)
                grouped[layer][1].append(step)
        return grouped if self._uniform else dict(sorted(grouped.items(), key=lambda item: item[0].file.path))

    def _span(self, own: Dimension, target: Dimension, along: Positions) -> _Span | None:
        sources = self._nearest(own, target)[as_array(along)]
        covered = np.flatnonzero(sources != NOWHERE)
        if not len(covered):
            return None
        sources = sources[covered]
        window = range(sources.min(), sources.max() + 1)
        order = None if (np.diff(sources) == 1).all() else sources - window.start
        return _Span(window, slice(covered[0], covered[-1] + 1), order)

    def _values(self, layer: Layer, steps: list[int], down: _Span, across: _Span) -> np.ndarray:
        values = np.empty((len(steps), len(down.window), len(across.window)), layer.packing.as_read)
        self._fetch(layer, steps, down, across, values)
        for axis, span in (1, down), (2, across):
            values = values if span.order is None else values.take(span.order, axis)
        return values

    def _paste(self, layer: Layer, date: int, plane: np.ndarray, target: np.ndarray) -> None:
        """Fill the gaps. Files that all have one grid are no tiles: if they disagree, they are two things."""
        others = [other for other, _ in self._slots[date]]
        stacked = len(others) > 1 and all(
            each.y.matches(layer.y) and each.x.matches(layer.x) for each in others
        )
        if stacked and ((target < plane) | (target > plane)).any():
            message = (
                f"The files {listing(each.file.path for each in others)} hold different values of "
                f"'{layer.band}' for the same place and time. Put them in separate collections."
            )
            raise OpenEOError("FileContentInvalid", message)
        np.copyto(target, plane, where=np.isnan(target))

    def _fetch(self, layer: Layer, steps: list[int], down: _Span, across: _Span, out: np.ndarray) -> None:
        self._touched.files.add(layer.file)
        self._touched.bands.add(str(layer.band))
        try:
            layer.read(steps, down.window, across.window, out, self._reading)
        except (OpenEOError, MemoryError):
            raise
        except Exception as error:  # each codec has an error of its own for damaged data
            reason = (
                error if isinstance(error, PermissionError) else f"it is damaged ({error.__cause__ or error})"
            )
            raise unreadable(layer.file.path, reason) from error
