"""A job as it is stored."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Text, cast

from lineo.store.tables import jobs

BATCH, SYNC = "batch", "sync"  # the lanes: a synchronous request never waits behind batch jobs
TILES = "tiles"  # and that of map tiles, which wait behind neither
ACTIVE = ("queued", "running")
ENDED = ("finished", "error", "canceled")

SUMMARY = [column for column in jobs.c if column.name != "process"]
COLUMNS = [*SUMMARY, cast(jobs.c.process, Text).label("process_text")]  # those of a Job


@dataclass(frozen=True)
class Job:
    """One row of `store.tables.jobs`."""

    id: str
    owner: str
    lane: str
    title: str | None
    description: str | None
    process_text: str
    options: dict[str, Any]
    log_level: str
    status: str
    progress: float
    error: dict[str, Any] | None
    attempt: int
    interruptions: int
    worker: str | None
    lease: float | None
    stopping: bool
    created: float
    updated: float
    queued: float | None
    started: float | None
    usage: dict[str, Any] | None

    @cached_property
    def process(self) -> dict[str, Any]:
        """Parsed only when it is needed, since it may hold thousands of polygons."""
        return json.loads(self.process_text)
