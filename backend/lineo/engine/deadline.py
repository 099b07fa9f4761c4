"""Ends a run that takes too long, wherever it next looks whether to stop."""

import threading
from collections.abc import Callable
from dataclasses import replace

from lineo.engine.monitor import Monitor
from lineo.record import Run
from lineo_processes.errors import OpenEOError
from lineo_processes.limits import JOB_TIME, Limit


def too_late(limit: Limit, what: str = "The job") -> OpenEOError:
    return limit.exceeded(f"{what} took too long.", "RequestTimeout")


def in_time(execution: Callable[[], Run], monitor: Monitor) -> Run:
    """A run that the limit has stopped is an error, since nobody canceled it."""
    expired = threading.Event()

    def expire() -> None:
        if not monitor.stop.is_set():
            expired.set()
            monitor.stop.set()

    timer = threading.Timer(JOB_TIME.value, expire)
    timer.daemon = True
    timer.start()
    try:
        record = execution()
    finally:
        timer.cancel()
    if record.status == "canceled" and expired.is_set():
        return replace(record, status="error", error=too_late(JOB_TIME))
    return record
