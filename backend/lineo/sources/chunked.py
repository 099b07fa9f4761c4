"""Reads a part of an array that is stored in chunks, as in TIFF, HDF5 and Zarr.

A chunk is decoded straight into the engine's buffer where it fits there. Small chunks are taken in batches,
so that all but their decompression is one NumPy call for many.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

import numpy as np

from lineo.sources.reading import Reading
from lineo_processes.cubes.region import Positions, Region, as_array, shape

_BATCH = 2**19  # bytes
_WORTH_KEEPING = 2**14  # a chunk of this many bytes is kept by itself, for the reads that share it

# Fills a stack of whole chunks, in C order, from their indices along each axis.
Decode = Callable[[Region, np.ndarray], None]


class Chunks(Hashable, Protocol):
    @property
    def dtype(self) -> np.dtype: ...

    @property
    def extent(self) -> tuple[int, ...]: ...

    @property
    def chunk(self) -> tuple[int, ...]: ...

    def decoding(self, places: Region) -> AbstractContextManager[Decode]:
        """For any part of these chunks."""


class _Cut(NamedTuple):
    """A batch, along one axis."""

    places: Positions  # of its chunks
    inside: slice | np.ndarray  # what is wanted of them
    target: slice  # and where that goes
    whole: bool


def read(chunks: Chunks, region: Region, out: np.ndarray, reading: Reading) -> None:
    """Only one axis of the region may skip positions."""
    places, shared, batches = _batches(chunks.chunk, chunks.extent, chunks.dtype.itemsize, region)
    with chunks.decoding(places) as decode:
        for batch, inside, target, whole in batches:
            # Even a chunk that is wanted whole may hold the halo of the next block.
            if all(whole) and not (shared and max(shape(batch)) == 1):
                _fill(chunks, decode, batch, out[target])
                continue
            make = partial(_decoded, chunks, decode, batch)
            out[target] = (reading.tiles.get((chunks, batch), make) if shared else make())[inside]


def places_under(region: Region, chunk: Sequence[int]) -> Region:
    return tuple(
        range(along[0] // size, along[-1] // size + 1)
        if isinstance(along, range)
        else tuple(dict.fromkeys(position // size for position in along))
        for along, size in zip(region, chunk, strict=True)
    )


@lru_cache(maxsize=64)  # the same for each date and band of a block
def _batches(
    chunk: tuple[int, ...], extent: tuple[int, ...], itemsize: int, region: Region
) -> tuple[Region, bool, list[tuple]]:
    places, weight = places_under(region, chunk), math.prod(chunk) * itemsize
    sides = list(zip(region, places, chunk, extent, strict=True))
    shared = any(
        len(along) < len(own) * length - max((own[-1] + 1) * length - end, 0)
        for along, own, length, end in sides
    )
    room = 1 if shared and weight >= _WORTH_KEEPING else max(_BATCH // weight, 1)
    axes: list[list[_Cut]] = []
    for along, own, length, _ in reversed(sides):
        count = min(room, len(own))
        axes.insert(0, _cuts(along, own, count, length))
        room //= count
    return places, shared, [tuple(zip(*cuts, strict=True)) for cuts in itertools.product(*axes)]


def _cuts(along: Positions, places: Positions, count: int, size: int) -> list[_Cut]:
    wanted = as_array(along)
    stacked = np.searchsorted(as_array(places), wanted // size) * size + wanted % size
    starts = range(0, len(places), count)
    limits = [*np.searchsorted(stacked, np.multiply(starts, size)).tolist(), len(along)]
    cuts = []
    for start, (first, last) in zip(starts, itertools.pairwise(limits), strict=True):
        own, picks = places[start : start + count], stacked[first:last] - start * size
        low, high = picks.item(0), picks.item(-1) + 1
        inside = slice(low, high) if high - low == len(picks) else picks
        cuts.append(_Cut(own, inside, slice(first, last), len(picks) == len(own) * size))
    return cuts


def _decoded(chunks: Chunks, decode: Decode, batch: Region) -> np.ndarray:
    values = np.empty([len(own) * size for own, size in zip(batch, chunks.chunk, strict=True)], chunks.dtype)
    _fill(chunks, decode, batch, values)
    return values


def _fill(chunks: Chunks, decode: Decode, batch: Region, target: np.ndarray) -> None:
    split = target.reshape([*itertools.chain(*zip(shape(batch), chunks.chunk, strict=True))])
    by_chunk = split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2))
    fits = by_chunk.flags.c_contiguous and target.dtype == chunks.dtype
    stack = by_chunk if fits else np.empty(by_chunk.shape, chunks.dtype)
    decode(batch, stack.reshape(-1, *chunks.chunk))
    if not fits:
        by_chunk[...] = stack
