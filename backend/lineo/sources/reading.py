"""What the readers of one run share. Nothing here outlives that run."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any

import numpy as np

_TILE_BYTES = 128 * 2**20


class Reading(ExitStack):
    """Open files, and the decoded tiles that another block or band will want too."""

    def __init__(self, direct: bool = True) -> None:
        super().__init__()
        self.direct = direct  # decode plain tiles without GDAL
        self.handles: dict[Hashable, Any] = {}
        self._tiles: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._tile_bytes = 0
        self._lock = threading.Lock()
        self.callback(self._tiles.clear)

    def tile(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if key in self._tiles:
                self._tiles.move_to_end(key)
                return self._tiles[key]
        tile = decode()
        with self._lock:
            if self._tiles.setdefault(key, tile) is tile:
                self._tile_bytes += tile.nbytes
            while self._tile_bytes > _TILE_BYTES:
                self._tile_bytes -= self._tiles.popitem(last=False)[1].nbytes
        return tile
