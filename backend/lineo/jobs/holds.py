"""Holds the first status request after a start, so that a short job returns as soon as it is done.

The Python client asks for the status once at the start, and next after five seconds.
"""

import threading
import time

from lineo.jobs.desk import Desk
from lineo.jobs.job import Job

_AT_ONCE_SECONDS = 1  # whoever asks later is looking after several jobs, and must not wait for each
_HOLD_SECONDS = 2
_LONGEST_HELD_SECONDS = 10
_SOON_SECONDS = 15  # more than that, since early progress lags. The client asks again by then in any case
MOST_HELD = 16  # each takes one of the server's threads


class Holds:
    def __init__(self) -> None:
        self._due: dict[str, float] = {}  # by job: until when a request counts as made at once
        self._lock = threading.Lock()
        self._places = threading.Semaphore(MOST_HELD)

    def expect(self, job_id: str) -> None:
        """The job has just been started."""
        now = time.monotonic()
        with self._lock:
            self._due = {job: due for job, due in self._due.items() if due > now}
            self._due[job_id] = now + _AT_ONCE_SECONDS

    def held(self, job: Job, desk: Desk, sleeps_long: bool) -> Job:
        """The job as it is after the wait, if there is one."""
        with self._lock:
            due = self._due.pop(job.id, 0)
        if due < time.monotonic() or not self._places.acquire(blocking=False):
            return job
        try:
            job = desk.wait(job, _HOLD_SECONDS)
            while sleeps_long and _ends_soon(job, time.monotonic() - due + _AT_ONCE_SECONDS):
                job = desk.wait(job, 0.25)
            return job
        finally:
            self._places.release()


def _ends_soon(job: Job, spent: float) -> bool:
    # Until its files are open, a job has no progress to go by.
    promised = spent * 100 / (job.progress or 33)
    return job.status == "running" and spent < _LONGEST_HELD_SECONDS and promised < _SOON_SECONDS
