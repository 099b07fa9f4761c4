"""The tiles of a job that makes a product, and how their tasks stand."""

from pathlib import Path

from flask import Blueprint, Response, url_for

from lineo.api.context import own_job, services
from lineo.api.results import sent
from lineo.jobs.job import Job
from lineo.production import STATUSES, TILES
from lineo.record import as_json

blueprint = Blueprint("tasks", __name__)

_GEOJSON = "application/geo+json"


@blueprint.get("/jobs/<job_id>/tasks")
def describe(job_id: str) -> Response:
    if folder := _planned(own_job(job_id)):
        return sent(folder, TILES, _GEOJSON)
    none = {"type": "FeatureCollection", "counts": dict.fromkeys(STATUSES, 0), "features": []}
    return Response(as_json(none), mimetype=_GEOJSON)


def tasks_links(job: Job) -> list[dict[str, str]]:
    if not _planned(job):
        return []
    return [
        {"rel": "tasks", "href": url_for("tasks.describe", job_id=job.id, _external=True), "type": _GEOJSON}
    ]


def _planned(job: Job) -> Path | None:
    folder = services().home.results(job.id, job.attempt) if job.is_product else None
    return folder if folder and (folder / TILES).exists() else None
