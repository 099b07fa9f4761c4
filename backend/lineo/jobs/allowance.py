"""How many jobs a user may have waiting, and how long one may run."""

import time

from sqlalchemy import Connection, bindparam, func, select

from lineo.engine.deadline import too_late
from lineo.jobs.job import BATCH, TILES, Job
from lineo.store.tables import jobs
from lineo_processes.errors import OpenEOError
from lineo_processes.limits import JOB_TIME, QUEUED_JOBS

# The owner is a filter and no condition, or SQLite would go through all the jobs that they have ever run.
_WAITING = select(func.count().filter(jobs.c.owner == bindparam("user"))).where(
    jobs.c.status == "queued", jobs.c.lane == BATCH
)
_GRACE_SECONDS = 1  # for a job to stop by itself, which leaves the fuller provenance


def check_queue(connection: Connection, job: Job) -> None:
    """In the transaction that has queued the job, which the refusal undoes."""
    if job.lane == BATCH and (connection.scalar(_WAITING, {"user": job.owner}) or 0) > QUEUED_JOBS.value:
        message = "You have too many queued jobs. Start this one when others have begun to run."
        raise QUEUED_JOBS.exceeded(message, "TooManyJobs")


def overdue(job: Job) -> OpenEOError | None:
    """The error of a running job that is stuck past its time. Its worker must be killed."""
    if job.lane != TILES and job.started and time.time() > job.started + JOB_TIME.value + _GRACE_SECONDS:
        return too_late(JOB_TIME)
    return None
