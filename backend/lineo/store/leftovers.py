"""Notes of the jobs whose folders may come to hold what the database no longer names.

Files are removed after the commit that lets them go, and a crash may come between the two. A note is part of
that commit. So the sweep never has to guess, and leaves alone a folder that the database knows nothing of.
"""

import shutil
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, delete, insert

from lineo.store.database import transaction
from lineo.store.home import Home
from lineo.store.tables import jobs, leftovers

_INSERT = insert(leftovers)


def note(connection: Connection, job_ids: Sequence[str]) -> None:
    if job_ids:
        connection.execute(_INSERT, [{"job": each} for each in job_ids])


def erase(home: Home, which: ColumnElement[bool], lasting: bool) -> None:
    """Delete jobs and their files. One statement decides, so a job that no longer fits just now stays."""
    with transaction(home.database, lasting) as connection:
        note(connection, erased := connection.scalars(delete(jobs).where(which).returning(jobs.c.id)).all())
    for job_id in erased:
        shutil.rmtree(home.job_folder(job_id), ignore_errors=True)
