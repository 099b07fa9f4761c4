"""What the readers of one run share. Nothing here outlives that run."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any

import numpy as np

from lineo.sources.access import Access
from lineo.sources.files import File
from lineo.sources.remote import Remote
from lineo.sources.web import Web

_TILE_BYTES = 128 * 2**20


class Reading(ExitStack):
    """Open files and connections, and the decoded tiles that another block or band will want too."""

    def __init__(self, direct: bool = True, access: Access | None = None) -> None:
        super().__init__()
        self.direct = direct  # decode plain tiles without GDAL
        self.access = access or Access()
        self.web = Web(self.access)
        self.members: dict[Hashable, set[File | Remote]] = defaultdict(
            set
        )  # what was read of each Zarr store
        self.stated: dict[str, str] = {}  # the checksums that STAC gives, by URL
        self._kept: dict[Hashable, Any] = {}
        self._remotes: dict[str, Remote] = {}
        self.handles: dict[Hashable, Any] = {}
        self._tiles: OrderedDict[Hashable, np.ndarray] = OrderedDict()
        self._tile_bytes = 0
        self.cache_bytes = _TILE_BYTES
        self._lock = threading.Lock()
        self.callback(self._tiles.clear)
        self.callback(self.web.close)

    def remote(self, url: str) -> Remote:
        with self._lock:
            if url not in self._remotes:
                self._remotes[url] = Remote(url, self.web)
                self.callback(self._remotes[url].close)
            return self._remotes[url]

    def kept(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` gave the first time."""
        return self._kept[key] if key in self._kept else self._kept.setdefault(key, make())

    def tile(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        with self._lock:
            if key in self._tiles:
                self._tiles.move_to_end(key)
                return self._tiles[key]
        tile = decode()
        with self._lock:
            if self._tiles.setdefault(key, tile) is tile:
                self._tile_bytes += tile.nbytes
            while self._tile_bytes > self.cache_bytes:
                self._tile_bytes -= self._tiles.popitem(last=False)[1].nbytes
        return tile
