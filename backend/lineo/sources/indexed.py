"""Chunks that lie in one file, at places that its index gives."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from lineo.sources import chunked
from lineo.sources.codecs import Codec
from lineo.sources.files import File, Span
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo_processes.cubes.region import Region, crop


@dataclass(frozen=True, eq=False)
class Indexed:
    file: File | Remote
    dtype: np.dtype
    extent: tuple[int, ...]
    chunk: tuple[int, ...]
    index: np.ndarray  # by a chunk's place, its offset and its length, which is 0 if it was never written
    codec: Codec
    spare: int = 0  # bytes that the last chunks along the second axis may lack, as a TIFF's last strip does

    @property
    def nbytes(self) -> int:
        return self.index.nbytes

    def read(self, region: Region, out: np.ndarray, reading: Reading) -> None:
        chunked.read(self, region, out, reading)

    def spans_under(self, region: Region) -> list[Span]:
        return self._spans(chunked.places_under(region, self.chunk))

    @contextmanager
    def decoding(self, places: Region) -> Iterator[chunked.Decode]:
        spans = self._spans(places)
        with self.file.ranges(spans) as fetch:

            def decode(batch: Region, stack: np.ndarray) -> None:
                own = spans if batch == places else self._spans(batch)
                found = iter(fetch([span for span in own if span[1]]))
                chunks = [next(found) if length else None for _, length in own]
                at_end = self.spare and batch[1][-1] == self.index.shape[1] - 1
                self.codec.decode(chunks, stack, self.spare, len(batch[2]) if at_end else 0)

            yield decode

    def _spans(self, places: Region) -> list[Span]:
        found = crop(self.index, tuple(map(range, self.index.shape[:-1])), places)
        return list(zip(*found.reshape(-1, 2).T.tolist(), strict=True))
