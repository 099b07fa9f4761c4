"""Fetches what the coming blocks need of remote files, while the earlier ones are computed."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from lineo.engine.plan import Step
from lineo.sources.files import Span
from lineo.sources.remote import Remote, RemoteBlock
from lineo_processes.cubes.region import Region, size
from lineo_processes.errors import OpenEOError


class Ahead:
    """Blocks are asked for together until they read `batch` values, so that neighbours share a request."""

    def __init__(self, blocks: Sequence[Region], planner: Callable[[Region], list[Step]], batch: int) -> None:
        self._blocks, self._planner, self._batch = blocks, planner, batch
        self._begun = self._asked = self._due = 0
        self._lock = threading.Lock()

    def next_block(self) -> Region:
        """They are handed out in order. The first of a batch asks for the next batch."""
        with self._lock:
            while self._due <= self._begun and self._asked < len(self._blocks):
                self._due = self._asked
                self._ask()
            self._begun += 1
            return self._blocks[self._begun - 1]

    def _ask(self) -> None:
        wanted: dict[Remote, list[Span]] = defaultdict(list)
        values = 0
        while values < self._batch and self._asked < len(self._blocks):
            for step in self._planner(self._blocks[self._asked]):
                if isinstance(step.compute, RemoteBlock):
                    values += size(step.region)
                    with suppress(OpenEOError):  # the block's own read reports it, with its node
                        for file, spans in step.compute.spans():
                            wanted[file] += spans
            # Local files are not planned twice.
            self._asked = self._asked + 1 if values else len(self._blocks)
        for file, spans in wanted.items():
            file.expect(spans)
