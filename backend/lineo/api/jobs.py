"""Batch jobs."""

import re
import time
from typing import Any

from flask import Blueprint, g, request, url_for
from sqlalchemy import Row

from lineo.api.context import own_job, services, submit, timestamp
from lineo.api.results import provenance_links
from lineo.jobs.job import BATCH, Job
from lineo.jobs.logs import LEVELS
from lineo_processes.errors import OpenEOError, listing

blueprint = Blueprint("jobs", __name__)

# The Python client asks for the status once at the start, and next after five seconds.
# Holding that first request lets a short job return as soon as it is done.
_HOLD_SECONDS = 2
_LONGEST_HELD_SECONDS = 10  # for that client, a job that is on course to take no longer is seen to its end


@blueprint.post("/jobs")
def create() -> tuple[str, int, dict[str, str]]:
    job = submit(BATCH)
    return (
        "",
        201,
        {"Location": url_for(".describe", job_id=job.id, _external=True), "OpenEO-Identifier": job.id},
    )


@blueprint.get("/jobs")
def list_jobs() -> dict[str, Any]:
    return {"jobs": [_summary(job) for job in services().desk.list(g.user)], "links": []}


@blueprint.get("/jobs/<job_id>")
def describe(job_id: str) -> dict[str, Any]:
    job = own_job(job_id)
    if job.id in services().just_started:
        services().just_started.discard(job.id)
        job = _held(job)
    return _summary(job) | {
        "process": job.process,
        "log_level": job.log_level,
        "links": provenance_links(job),
    }


def _held(job: Job) -> Job:
    job = services().desk.wait(job, _HOLD_SECONDS)
    while "openeo-python-client" in request.user_agent.string and _ends_soon(job):
        job = services().desk.wait(job, 0.25)
    return job


def _ends_soon(job: Job) -> bool:
    spent = time.time() - (job.queued or 0)
    # Until its files are open, a job has no progress to go by.
    return job.status == "running" and spent < _LONGEST_HELD_SECONDS * (job.progress or 50) / 100


@blueprint.delete("/jobs/<job_id>")
def delete(job_id: str) -> tuple[str, int]:
    services().desk.delete(own_job(job_id))
    services().just_started.discard(job_id)
    return "", 204


@blueprint.post("/jobs/<job_id>/results")
def start(job_id: str) -> tuple[str, int]:
    services().desk.start(own_job(job_id))
    services().just_started.add(job_id)
    return "", 202


@blueprint.delete("/jobs/<job_id>/results")
def stop(job_id: str) -> tuple[str, int]:
    services().desk.stop(own_job(job_id))
    return "", 204


@blueprint.get("/jobs/<job_id>/logs")
def logs(job_id: str) -> dict[str, Any]:
    job = own_job(job_id)
    level, offset = request.args.get("level") or LEVELS[0], request.args.get("offset") or "0"
    if level not in LEVELS or not re.fullmatch(r"[0-9]{1,18}", offset):
        message = f"'level' must be one of {listing(LEVELS)}, and 'offset' the id of a log entry."
        raise OpenEOError("BadRequest", message)
    entries = [
        {
            "id": str(row.id),
            "time": timestamp(row.time),
            "level": row.level,
            "message": row.message,
            **row.details,
        }
        for row in services().desk.logs(job, int(offset), level)
    ]
    return {"level": max(level, job.log_level, key=LEVELS.index), "logs": entries, "links": []}


def _summary(job: Job | Row) -> dict[str, Any]:
    texts = {
        name: getattr(job, name) for name in ("id", "title", "description", "status", "progress", "usage")
    }
    times = {name: getattr(job, name) for name in ("created", "updated", "queued", "started")}
    fields = texts | {name: timestamp(seconds) for name, seconds in times.items() if seconds}
    return {name: value for name, value in fields.items() if value is not None}
