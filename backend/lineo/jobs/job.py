"""A job as it is stored."""

from dataclasses import dataclass
from typing import Any

BATCH, SYNC = "batch", "sync"  # the lanes: a synchronous request never waits behind batch jobs
ACTIVE = ("queued", "running")
ENDED = ("finished", "error", "canceled")


@dataclass(frozen=True)
class Job:
    """One row of `store.tables.jobs`."""

    id: str
    owner: str
    lane: str
    title: str | None
    description: str | None
    process: dict[str, Any]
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
