"""Room for results and staged cubes: in memory while they are small, and else in files.

A file is mapped, so it is an array like any other. The pages that have been used stay with the process
until it gives them back, which loses nothing. Copies made here do that as they go, and a thread does it
behind all other readers, such as the writers of formats.
"""

import errno
import math
import mmap
import os
import shutil
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np

from lineo.engine.tuning import Tuning
from lineo_processes.errors import OpenEOError

_SPAN = 8 * 2**20  # of a file, that is copied at once
_SWEEP_SECONDS = 0.004


class Scratch:
    def __init__(self, folder: Path, tuning: Tuning) -> None:
        self._folder, self._tuning = folder, tuning
        self._kept: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
        self._maps: list[weakref.ref[mmap.mmap]] = []
        self._lock = threading.Lock()
        self._floor = 0  # the process's mapped bytes after the last sweep

    @property
    def free(self) -> int:
        return shutil.disk_usage(self._folder).free

    def allocate(self, lengths: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Its room is free again once the array is let go."""
        needed = math.prod(lengths) * dtype.itemsize
        if not needed or needed + sum(kept.nbytes for kept in self._kept.values()) <= self._tuning.kept_bytes:
            values = np.empty(lengths, dtype)
            self._kept[id(values)] = values
            return values
        mapped = self._map(needed)
        with self._lock:
            if not self._maps:
                self._floor = _mapped_bytes() or 0
                threading.Thread(target=self._keep_sweeping, name="lineo-sweeper", daemon=True).start()
            self._maps.append(weakref.ref(mapped))
        return np.ndarray(lengths, dtype, mapped)

    def _map(self, needed: int) -> mmap.mmap:
        """Writing to a mapped file on a full disk kills the process, so the room is claimed first."""
        if needed <= (free := self.free):
            with tempfile.TemporaryFile(dir=self._folder) as file:
                file.truncate(needed)
                if _claim(file.fileno(), needed):
                    return mmap.mmap(file.fileno(), needed)
        message = f"The result needs {needed / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is free."
        raise OpenEOError("StorageQuotaExceeded", message)

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        """Either may be a part of a file, whose pages come in runs much longer than the part's rows."""
        if not target.ndim or len(target) == 1:
            return self.copy(target[0, ...], source[0, ...]) if target.ndim else np.copyto(target, source)
        step = max(_SPAN // max(target.strides[0], source.strides[0]), 1)
        for start in range(0, len(target), step):
            if step == 1:
                self.copy(target[start, ...], source[start, ...])
            else:
                target[start : start + step] = source[start : start + step]
                self._sweep()

    def _sweep(self) -> None:
        if (now := _mapped_bytes()) is None or now - self._floor > self._tuning.mapped_bytes:
            with self._lock:
                for each in self._maps:
                    if (mapped := each()) is not None:
                        mapped.madvise(mmap.MADV_DONTNEED)
                self._floor = _mapped_bytes() or 0
        else:
            self._floor = min(self._floor, now)

    def _keep_sweeping(self) -> None:
        while True:
            time.sleep(_SWEEP_SECONDS)
            self._sweep()
            with self._lock:
                self._maps = [each for each in self._maps if each() is not None]
                if not self._maps:
                    return


def on_disk(values: np.ndarray) -> bool:
    return isinstance(values.base, mmap.mmap) or (
        isinstance(values.base, np.ndarray) and on_disk(values.base)
    )


def _claim(file: int, size: int) -> bool:
    """False if the disk is full. Not every system can claim room."""
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file, 0, size)
    except OSError as error:
        return error.errno not in (errno.ENOSPC, errno.EDQUOT)
    return True


def _mapped_bytes() -> int | None:
    """The pages of files that the process holds. Only Linux tells."""
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as figures:
        return int(figures.read(200).split()[2]) * mmap.PAGESIZE
    return None
