"""Deletes the batch jobs that ended long ago, if the operator has asked for that."""

import shutil
import time
from typing import NoReturn

from sqlalchemy import delete

from lineo.jobs.job import BATCH, ENDED
from lineo.store.columns import NOW
from lineo.store.database import outwait_outages
from lineo.store.home import Home
from lineo.store.tables import jobs


def delete_old(home: Home, seconds: float) -> None:
    """One statement decides, so a job that is started again just now stays."""
    old = delete(jobs).where(jobs.c.status.in_(ENDED), jobs.c.lane == BATCH, jobs.c.updated < NOW - seconds)
    with home.database.begin() as connection:
        deleted = connection.scalars(old.returning(jobs.c.id)).all()
    for job_id in deleted:
        shutil.rmtree(home.job_folder(job_id), ignore_errors=True)


def retain(home: Home, seconds: float) -> NoReturn:
    outwait_outages(home.database)
    while True:
        delete_old(home, seconds)
        time.sleep(min(max(seconds / 10, 1), 600))
