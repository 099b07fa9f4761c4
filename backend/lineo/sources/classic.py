"""Where the variables of a NetCDF 3 file lie, which the library does not tell."""

import math
from typing import BinaryIO

import numpy as np

from lineo.sources.files import File
from lineo.sources.flat import Flat, strides_of

_TYPES = dict(enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], 1))


class _Header:
    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size, version = stream, size, stream.read(4)[3]
        self._count_bytes, self.offset_bytes = 8 if version == 5 else 4, 4 if version == 1 else 8

    def number(self, size: int = 0) -> int:
        return int.from_bytes(self._bytes(size or self._count_bytes), "big")

    def _bytes(self, count: int) -> bytes:
        if count > self._size - self._stream.tell() or len(data := self._stream.read(count)) < count:
            raise ValueError("it is cut short")
        return data

    def entries(self) -> range:
        self.number(4)  # what they are
        return range(self.number())

    def name(self) -> str:
        size = self.number()
        return self._bytes(size + -size % 4)[:size].decode(errors="replace")

    def type(self) -> np.dtype:
        return np.dtype(_TYPES[self.number(4)])

    def skip_attributes(self) -> None:
        for _ in self.entries():
            self.name()
            size = self.type().itemsize * self.number()
            self._stream.seek(size + -size % 4, 1)


def variables(file: File) -> dict[str, Flat]:
    """Raises if the file ends before its values do, where the library would make up zeros."""
    with file.stream() as stream:
        header = _Header(stream, file.size)
        records = header.number()
        lengths = [(header.name(), header.number())[1] for _ in header.entries()]
        header.skip_attributes()
        listed = []
        for _ in header.entries():
            name, extent = header.name(), tuple(lengths[header.number()] for _ in range(header.number()))
            header.skip_attributes()
            dtype, _, offset = header.type(), header.number(), header.number(header.offset_bytes)
            listed.append((name, dtype, extent or (1,), offset))
    # Those along the unlimited dimension, whose length is given as 0, take turns, record by record.
    slices = [math.prod(extent[1:]) * dtype.itemsize for _, dtype, extent, _ in listed if not extent[0]]
    record = slices[0] if len(slices) == 1 else sum(size + -size % 4 for size in slices)
    found = {}
    for name, dtype, extent, offset in listed:
        strides = strides_of(extent, dtype.itemsize)
        if not extent[0]:
            extent, strides = (records, *extent[1:]), (record, *strides[1:])
        last = offset + sum((length - 1) * stride for length, stride in zip(extent, strides, strict=True))
        if all(extent) and last + dtype.itemsize > file.size:
            raise ValueError("it is cut short")
        found[name] = Flat(file, dtype, extent, offset, strides)
    return found
