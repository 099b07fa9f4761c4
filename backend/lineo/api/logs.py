"""A page of a log, for jobs and services alike."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from flask import request
from sqlalchemy import Row

from lineo.api import paging
from lineo.api.context import timestamp
from lineo.jobs.logs import LEVELS
from lineo_processes.errors import OpenEOError, listing


def log_page(
    entries: Callable[[int, str], Sequence[Row]], kept: str, details: Callable[[Row], dict[str, Any]]
) -> dict[str, Any]:
    """`entries` gives those after an id, from a level up. `kept` is the lowest level that the log keeps."""
    level, offset = request.args.get("level") or LEVELS[0], request.args.get("offset") or "0"
    if level not in LEVELS or not re.fullmatch(r"[0-9]{1,18}", offset):
        message = f"'level' must be one of {listing(LEVELS)}, and 'offset' the id of a log entry."
        raise OpenEOError("BadRequest", message)
    level = max(level, kept, key=LEVELS.index)
    rows, links = paging.page(entries(int(offset), level), lambda row: row.id, "offset")
    logs = [
        {"id": str(row.id), "time": timestamp(row.time), "level": row.level, "message": row.message}
        | details(row)
        for row in rows
    ]
    return {"level": level, "logs": logs, "links": links}
