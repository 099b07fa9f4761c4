"""Where the values of a NetCDF 4 variable lie, so that they can be read without the library and its lock."""

import math
from typing import Any

import numpy as np

from lineo.sources.codecs import Codec
from lineo.sources.files import File, Unsuitable
from lineo.sources.flat import Flat, strides_of
from lineo.sources.indexed import Indexed
from lineo.sources.remote import Remote

_SHUFFLE = 2
_COMPRESSIONS: dict[tuple[int, ...], str] = {(): "none", (1,): "deflate", (32015,): "zstd"}  # by filters
# The whole index is read, which for a small part of a file with more chunks takes longer than the library.
_MOST_CHUNKS = {File: 2**20, Remote: 2**11}


def check(root: Any) -> None:
    """An open file must not have the library read others, by a link or as its storage, or crash it."""
    import h5py

    sizes: list[int] = []  # of the chunks that end in a checksum. HDF5 takes its four bytes off unasked

    def refers(name: str, link: Any) -> bool | None:
        if not isinstance(link, h5py.HardLink):
            return not isinstance(link, h5py.SoftLink) or None
        if not isinstance(member := root[name], h5py.Dataset):
            return None
        if member.fletcher32 and member.size <= _MOST_CHUNKS[Remote] * math.prod(member.chunks):
            member.id.chunk_iter(lambda chunk: sizes.append(chunk.size))
        return bool(member.external or member.is_virtual) or None

    if root.visititems_links(refers):
        raise Unsuitable("it refers to other files")
    if min(sizes, default=4) < 4:
        raise ValueError("a chunk is shorter than its checksum")


def layout(file: File | Remote, name: str) -> Flat | Indexed | None:
    """None if it takes the library to read the variable."""
    import h5py

    with file.stream() as stream, h5py.File(stream) as root:
        if f"_nc4_non_coord_{name}" in root or not isinstance(root.get(name, getlink=True), h5py.HardLink):
            return None
        variable = root[name]
        dtype = variable.dtype
        if dtype.kind not in "iuf" or variable.id.get_type() != h5py.h5t.py_create(dtype, logical=True):
            return None
        if variable.chunks:
            return _chunks(file, variable)
        if isinstance(file, Remote) or (offset := variable.id.get_offset()) is None or root.userblock_size:
            return None
        return Flat(file, dtype, variable.shape, offset, strides_of(variable.shape, dtype.itemsize))


def _chunks(file: File | Remote, variable: Any) -> Indexed | None:
    settings, extent, chunk = variable.id.get_create_plist(), variable.shape, variable.chunks
    filters = tuple(settings.get_filter(index)[0] for index in range(settings.get_nfilters()))
    shuffled = filters[:1] == (_SHUFFLE,)
    grid = [-(-length // size) for length, size in zip(extent, chunk, strict=True)]
    if (
        filters[shuffled:] not in _COMPRESSIONS
        or math.prod(grid) > _MOST_CHUNKS[type(file)]
        or variable.file.userblock_size  # versions of the library differ on whether offsets count it
    ):
        return None
    found: list[int] = []
    variable.id.chunk_iter(
        lambda each: found.extend((each.filter_mask, each.byte_offset, each.size, *each.chunk_offset))
    )
    table = np.array(found, np.int64).reshape(-1, 3 + len(grid))
    if table[:, 0].any() or not table[:, 2].all() or (table[:, 3:] >= extent).any():
        return None
    index = np.zeros((*grid, 2), np.int64)
    index[tuple((table[:, 3:] // chunk).T)] = table[:, 1:3]
    dtype = variable.dtype
    codec = Codec(_COMPRESSIONS[filters[shuffled:]], not dtype.isnative, shuffled, fill=variable.fillvalue)
    return Indexed(file, dtype.newbyteorder("="), extent, chunk, index, codec)
