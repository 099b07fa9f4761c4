"""Runs a callback on one window as a data cube, and holds the result to the form of the first."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lineo_processes.cubes.cube import Cube, from_array
from lineo_processes.cubes.dimension import Dimension
from lineo_processes.cubes.layout import broadcast, take
from lineo_processes.cubes.pixelwise import as_cubes
from lineo_processes.cubes.realise import realise
from lineo_processes.cubes.region import Region
from lineo_processes.cubes.series import Series
from lineo_processes.errors import OpenEOError, listing

_KEPT_BYTES = 128 * 2**20


class Span(NamedTuple):
    """A window along one dimension."""

    core: range  # in the result
    reach: range  # in the padded cube
    before: int  # the overlap in front of the core


Window = tuple[Span, ...]


class Runner:
    def __init__(
        self,
        cube: Cube,
        cut: tuple[str, ...],
        first: Window,
        function: Callable[[Cube], Any],
        may_change: bool,
    ) -> None:
        """A window has one span for each of the dimensions that are `cut`, and all of the others."""
        self._cube, self._cut, self._function, self._first_window = cube, cut, function, first
        self._kept: dict[Window, np.ndarray] = {}
        self._lock = threading.Lock()
        for name, span in zip(cut, first, strict=True):
            cube = take(cube, name, span.reach)
        self._first_input, result = cube, self._call(cube)
        self.free = tuple(
            each for each in (result if may_change else cube).dimensions if each.name not in cut
        )
        self.first = self._core(result, cube, first)
        # The first window cannot speak for bands that it does not have.
        self.encodings = () if cube.bands and cube.bands.name in cut else self.first.encodings

    def region(self, reach: Sequence[range]) -> Region:
        given = dict(zip(self._cut, reach, strict=True))
        return tuple(map(given.get, self._cube.names, self._cube.whole))

    def run(self, window: Window, values: np.ndarray) -> np.ndarray:
        """The core of the result. The latest are kept, for when later steps cut across the windows."""
        if (kept := self._kept.get(window)) is not None:
            return kept
        if window == self._first_window:
            result = realise(self.first, {self._first_input: values})
        else:
            result = self._evaluate(window, values)
        result = result.astype(self.first.dtype)  # a copy, which does not keep the block alive
        with self._lock:
            self._kept[window] = result
            while len(self._kept) > max(min(_KEPT_BYTES // max(result.nbytes, 1), 4096), 1):
                del self._kept[next(iter(self._kept))]
        return result

    def _evaluate(self, window: Window, values: np.ndarray) -> np.ndarray:
        whole, region = self._cube, self.region([span.reach for span in window])
        dimensions = [each.select(along) for each, along in zip(whole.dimensions, region, strict=True)]
        given = replace(from_array(whole.numbers(values), dimensions), encodings=whole.encodings)
        core = self._core(self._call(given), given, window)
        result = realise(core)
        was_whole = self.encodings and self.first.encoding().dtype.kind != "f"
        if was_whole and core.encoding().dtype.kind == "f" and (result % 1 > 0).any():
            raise _changed("gave integers for the first window and fractions for another. Keep to one type")
        return result

    def _call(self, given: Cube) -> Cube:
        if isinstance(result := self._function(given), list | dict | Series):
            raise _changed("got a data cube and did not give one")
        [cube] = as_cubes([result])
        return cube if cube.dimensions else broadcast(cube, given.dimensions)

    def _core(self, result: Cube, given: Cube, window: Window) -> Cube:
        expected = (*self.free, *(given[name] for name in self._cut))
        if set(result.names) != (names := {each.name for each in expected}):
            raise _changed(f"gave the dimensions {listing(result.names)}, not {listing(sorted(names))}")
        for each in expected:
            if not each.matches(result[each.name]):
                raise _changed(_difference(each, result[each.name]))
        result = broadcast(result, expected)
        for name, span in zip(self._cut, window, strict=True):
            result = take(result, name, range(span.before, span.before + len(span.core)))
        return result


def _difference(expected: Dimension, found: Dimension) -> str:
    if expected.axis:
        return (
            f"changed the pixels of '{found.name}'. It must give back all {len(expected)}, overlap included"
        )
    return f"gave {listing(found.labels)} as the labels of '{found.name}', not {listing(expected.labels)}"


def _changed(how: str) -> OpenEOError:
    return OpenEOError("DataCubePropertiesImmutable", f"The child process {how}.")
