"""Room for results and staged cubes: in memory while they are small, and else in files."""

import errno
import math
import os
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np

from lineo import pages
from lineo_processes.errors import OpenEOError


class Scratch:
    def __init__(self, folder: Path, memory: int) -> None:
        self._folder, self._memory = folder, memory
        self._kept: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

    @property
    def free(self) -> int:
        """On the disk."""
        return shutil.disk_usage(self._folder).free

    def allocate(self, lengths: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Its room is free again once the array is let go."""
        needed = math.prod(lengths) * dtype.itemsize
        if needed + sum(kept.nbytes for kept in self._kept.values()) <= self._memory:
            values = np.empty(lengths, dtype)
            self._kept[id(values)] = values
            return values
        if needed <= (free := self.free):
            with tempfile.TemporaryFile(dir=self._folder) as file:
                if _claim(file.fileno(), needed):
                    return pages.mapped(file.fileno(), lengths, dtype)
        message = f"The result needs {needed / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is free."
        raise OpenEOError("StorageQuotaExceeded", message)


def _claim(file: int, size: int) -> bool:
    """Writing to a mapped file on a full disk kills the process, so take the room first, where one can."""
    os.ftruncate(file, size)
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file, 0, size)
    except OSError as error:
        return error.errno not in (errno.ENOSPC, errno.EDQUOT)
    return True
