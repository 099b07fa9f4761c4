"""What workers do with jobs. Each change is one statement that names the attempt it belongs to."""

import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Engine, Update, select, update

from lineo.jobs import logs
from lineo.jobs.bells import Bells
from lineo.jobs.job import Job
from lineo.store.tables import jobs

LEASE_SECONDS = 20

Entry = tuple[str, str, dict[str, Any]]  # level, message and further fields


@dataclass(frozen=True)
class Queue:
    database: Engine
    bells: Bells

    def claim(self, lane: str, worker: str, only: str | None = None) -> Job | None:
        """Take the job that has waited longest, or `only` the one with this id."""
        waiting = jobs.c.status == "queued"
        if only:
            waiting &= jobs.c.id == only
        oldest = select(jobs.c.id).where(waiting, jobs.c.lane == lane).order_by(jobs.c.queued).limit(1)
        with self.database.connect() as connection:
            # Looking needs no lock. An idle worker that took one would put a busy one to sleep.
            if not connection.scalar(oldest):
                return None
        now = time.time()
        running = {
            "status": "running",
            "worker": worker,
            "lease": now + LEASE_SECONDS,
            "started": now,
            "updated": now,
        }
        with self.database.begin() as connection:
            statement = update(jobs).where(jobs.c.id == oldest.scalar_subquery(), waiting).values(running)
            row = connection.execute(statement.returning(jobs)).first()
        if row:
            self.bells.queued[lane].ring()  # there may be more, and an idle worker for it
        return Job(self.database, **row._mapping) if row else None

    def renew(self, job: Job, progress: float) -> bool:
        """Extend the lease. False if the work should stop."""
        statement = _own(job).values(progress=progress, lease=time.time() + LEASE_SECONDS)
        with self.database.begin() as connection:
            return connection.scalar(statement.returning(jobs.c.stopping)) is False

    def log(self, job: Job, level: str, message: str) -> None:
        if logs.is_kept(job, level):
            self._change(job, {"updated": time.time()}, [(level, message, {})])

    def end(
        self,
        job: Job,
        status: str,
        entries: list[Entry],
        error: dict[str, Any] | None = None,
        usage: dict[str, Any] | None = None,
    ) -> bool:
        """False if the job is no longer this attempt's."""
        fields = {
            "status": status,
            "error": error,
            "usage": usage,
            "worker": None,
            "lease": None,
            "updated": time.time(),
        }
        ended = self._change(job, fields | ({"progress": 100} if status == "finished" else {}), entries)
        self.bells.ended.ring()
        return ended

    def requeue(self, job: Job, reason: str, counts: bool) -> None:
        fields = {
            "status": "queued",
            "attempt": job.attempt + 1,
            "worker": None,
            "lease": None,
            "progress": 0,
        }
        fields |= {"interruptions": job.interruptions + counts, "updated": time.time()}
        self._change(job, fields, [("warning", f"{reason} It starts again.", {})])
        self.bells.queued[job.lane].ring()

    def running(self) -> list[Job]:
        with self.database.connect() as connection:
            return [
                Job(self.database, **row._mapping)
                for row in connection.execute(select(jobs).where(jobs.c.status == "running"))
            ]

    def _change(self, job: Job, fields: dict[str, Any], entries: list[Entry]) -> bool:
        with self.database.begin() as connection:
            if not connection.execute(_own(job).values(fields)).rowcount:
                return False
            for level, message, details in entries:
                logs.append(connection, job, level, message, **details)
        return True


def _own(job: Job) -> Update:
    return update(jobs).where(jobs.c.id == job.id, jobs.c.attempt == job.attempt, jobs.c.status == "running")
