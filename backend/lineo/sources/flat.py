"""Arrays that are stored as they are, as in NetCDF 3."""

import itertools
from dataclasses import dataclass

import numpy as np

from lineo.sources.files import GAP, Fetch, File
from lineo.sources.reading import Reading
from lineo_processes.cubes.region import Region, as_array

_PIECE = 2**20  # bytes that are read at a time, few enough to stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Flat:
    file: File
    stored: np.dtype
    extent: tuple[int, ...]
    offset: int
    strides: tuple[int, ...]

    def read(self, region: Region, out: np.ndarray, reading: Reading) -> None:
        with self.file.ranges(()) as fetch:
            for runs in itertools.product(*map(_runs, region)):
                starts, target = zip(*runs, strict=True)
                self._copy(fetch, self.offset + int(np.dot(starts, self.strides)), out[target])

    def _copy(self, fetch: Fetch, offset: int, out: np.ndarray) -> None:
        """With one call, unless the values lie far apart or are many. Then in parts of the outermost axis."""
        reaches = [(length - 1) * stride for length, stride in zip(out.shape, self.strides, strict=True)]
        span = sum(reaches) + self.stored.itemsize
        axis = next((axis for axis, reach in enumerate(reaches) if reach), 0)
        apart = self.strides[axis] - (span - reaches[axis]) > 8 * GAP
        if reaches[axis] and (apart or span > _PIECE):
            count = 1 if apart else max(min(_PIECE // self.strides[axis], out.shape[axis] // 2), 1)
            for start in range(0, out.shape[axis], count):
                part = out[(slice(None),) * axis + (slice(start, start + count),)]
                self._copy(fetch, offset + start * self.strides[axis], part)
        elif len(data := fetch([(offset, span)])[0]) < span:
            raise ValueError("it is cut short")
        else:
            out[...] = np.ndarray(out.shape, self.stored, data, strides=self.strides)


def strides_of(extent: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """In C order."""
    return tuple(itertools.accumulate(extent[:0:-1], lambda a, b: a * b, initial=itemsize))[::-1]


def _runs(along: range | tuple[int, ...]) -> list[tuple[int, slice]]:
    """The first of each run of positions, and where the run goes."""
    breaks = [0, *(np.flatnonzero(np.diff(as_array(along)) != 1) + 1).tolist(), len(along)]
    return [(along[start], slice(start, stop)) for start, stop in itertools.pairwise(breaks)]
