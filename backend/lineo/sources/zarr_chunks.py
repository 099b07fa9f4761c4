"""The chunks of a Zarr array in a folder or behind a URL, read without the library's event loop."""

import math
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from lineo.sources import chunked
from lineo.sources.codecs import Codec
from lineo.sources.files import Bytes, File
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo.sources.zarr_store import is_zip
from lineo_processes.cubes.region import Region

Place = tuple[int, ...]

_COMPRESSIONS = {"blosc": "blosc", "zstd": "zstd", "gzip": "gzip", "zlib": "deflate"}
_SHARD_INDEX = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_ABSENT = 2**64 - 1


@dataclass(frozen=True, eq=False)
class _Array:
    key: Callable[[Place], str]  # the name of a chunk's or a shard's file
    dtype: np.dtype
    extent: tuple[int, ...]
    chunk: tuple[int, ...]
    codec: Codec

    def read(self, region: Region, out: np.ndarray, reading: Reading) -> None:
        chunked.read(self, region, out, reading)

    def decoding(self, places: Region) -> AbstractContextManager[chunked.Decode]:
        fetch = self._fetcher(places)
        return nullcontext(lambda batch, stack: self.codec.decode(fetch(list(product(*batch))), stack))

    def _fetcher(self, places: Region) -> Callable[[list[Place]], list[Bytes | None]]:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class _Served(_Array):
    request: Callable[[str], Future]

    def _fetcher(self, places: Region) -> Callable[[list[Place]], list[Bytes | None]]:
        """Its first use asks for them all."""
        coming = cache(lambda: {place: self.request(self.key(place)) for place in product(*places)})
        return lambda wanted: [coming().pop(place).result() for place in wanted]


@dataclass(frozen=True, eq=False)
class _Folder(_Array):
    path: Path
    shard: tuple[int, ...] | None  # in chunks
    seen: set  # the files that were read
    missing: Callable[[str], None]  # may raise
    _indexes: dict[Place, tuple[File, np.ndarray] | None] = field(default_factory=dict)

    def _fetcher(self, places: Region) -> Callable[[list[Place]], list[Bytes | None]]:
        return self._in_shards if self.shard else lambda wanted: list(map(self._whole, wanted))

    def _file(self, place: Place) -> File | None:
        try:
            file = File.of(path := self.path / self.key(place), path.stat())
        except FileNotFoundError:
            self.missing(self.key(place))
            return None
        self.seen.add(file)
        return file

    def _whole(self, place: Place) -> Bytes | None:
        return (file := self._file(place)) and file.read(0, file.size)

    def _in_shards(self, places: list[Place]) -> list[Bytes | None]:
        shards, inner = np.divmod(places, self.shard or ())
        chunks: list[Bytes | None] = [None] * len(places)
        for shard in np.unique(shards, axis=0):
            if (place := tuple(shard.tolist())) not in self._indexes:
                self._indexes[place] = (file := self._file(place)) and (file, self._index(file))
            if found := self._indexes[place]:
                rows = np.flatnonzero((shards == shard).all(axis=1))
                spans = found[1][tuple(inner[rows].T)]
                written = (spans != _ABSENT).any(axis=1)
                with found[0].ranges(()) as fetch:
                    for row, data in zip(rows[written], fetch(spans[written].tolist()), strict=True):
                        chunks[row] = data
        return chunks

    def _index(self, shard: File) -> np.ndarray:
        grid = self.shard or ()
        size = 16 * math.prod(grid) + 4
        data = shard.read(max(shard.size - size, 0), size)
        if len(data) < size or google_crc32c.value(data[:-4]) != int.from_bytes(data[-4:], "little"):
            raise ValueError("the index of a shard does not match its checksum")
        return np.frombuffer(data[:-4], "<u8").reshape(*grid, 2)


def plain_chunks(array: Any, store: File | Remote, reading: Reading) -> _Array | None:
    """Of a `zarr.Array`. None if it takes the library to read them."""
    stated, dtype, shard = array.metadata.to_dict(), array.dtype, None
    if stated["zarr_format"] == 2:
        plain, swapped = not stated["filters"] and stated["order"] == "C", not dtype.isnative
        names = [stated["compressor"]["id"]] if stated["compressor"] else []
    else:
        first, *others = stated["codecs"]
        if first["name"] == "sharding_indexed" and not others:
            inner = first["configuration"]
            if inner["index_location"] != "end" or list(inner["index_codecs"]) != _SHARD_INDEX:
                return None
            first, *others = inner["codecs"]
            shard = tuple(outer // size for outer, size in zip(array.shards, array.chunks, strict=True))
        plain = first["name"] == "bytes" and not stated.get("storage_transformers")
        swapped = first.get("configuration", {}).get("endian", sys.byteorder) != sys.byteorder
        names = [each["name"] for each in others]
    if not plain or dtype.kind not in "iuf" or len(names) > 1 or not _COMPRESSIONS.keys() >= {*names}:
        return None
    fill = 0 if array.fill_value is None else array.fill_value
    codec = Codec(_COMPRESSIONS[names[0]] if names else "none", swapped, fill=fill)
    layout = dtype.newbyteorder("="), array.shape, array.chunks, codec

    def key(place: Place) -> str:
        return f"{array.path}/{array.metadata.encode_chunk_key(place)}"

    if is_zip(store) or (shard and isinstance(store, Remote)):
        return None
    if isinstance(store, Remote):
        return _Served(key, *layout, partial(reading.web.downloads.pool.submit, array.store.fetch))
    return _Folder(key, *layout, store.path, shard, reading.members[store], array.store.check_never_written)
