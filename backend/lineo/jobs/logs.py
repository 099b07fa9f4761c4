"""A job's log."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, insert, select

from lineo.jobs.job import Job
from lineo.redaction import for_users
from lineo.store.columns import MOST_ROWS, NOW
from lineo.store.tables import logs

LEVELS = ("debug", "info", "warning", "error")

_INSERT = insert(logs).values(time=NOW)


def is_kept(job: Job, level: str) -> bool:
    return LEVELS.index(level) >= LEVELS.index(job.log_level)


def append(connection: Connection, job: Job, level: str, message: str, **details: Any) -> None:
    if is_kept(job, level):
        # A file's name may not be valid Unicode.
        message = for_users(message).encode(errors="backslashreplace").decode()
        connection.execute(
            _INSERT,
            {"job": job.id, "level": level, "message": message, "details": details},
        )


def entries(connection: Connection, job: Job, after: int, level: str, most: int | None) -> Sequence[Row]:
    wanted = logs.c.job == job.id, logs.c.id > after, logs.c.level.in_(LEVELS[LEVELS.index(level) :])
    return connection.execute(
        select(logs).where(*wanted).order_by(logs.c.id).limit(most and min(most, MOST_ROWS))
    ).all()
