"""What a job's record and results say, in forms that a page can draw."""

import json
from pathlib import Path
from typing import Any

import pydantic
from flask import Blueprint, request

from lineo.api.context import body, own_job, services
from lineo.api.results import stored_document
from lineo.jobs.job import ENDED, Job
from lineo.provenance import DOCUMENT
from lineo.provenance.layout import Diagram, laid_out
from lineo.provenance.outline import outline
from lineo.provenance.recorded import read
from lineo.replay.diff import differences
from lineo.replay.series import series
from lineo.stac.results import COLLECTION, item_name
from lineo_processes.errors import OpenEOError, listing

blueprint = Blueprint("insight", __name__)


@blueprint.get("/jobs/<job_id>/steps")
def steps(job_id: str) -> dict[str, Any]:
    return outline(json.loads(_record(own_job(job_id)).read_bytes()))


@blueprint.get("/jobs/<job_id>/diff/<other_id>")
def diff(job_id: str, other_id: str) -> dict[str, Any]:
    found = differences(*(read(_record(own_job(each))) for each in (job_id, other_id)))
    return {"differences": [each.parts for each in found]}


@blueprint.get("/jobs/<job_id>/series")
def chart(job_id: str) -> dict[str, Any]:
    if (job := own_job(job_id)).status != "finished":
        raise OpenEOError("JobNotFinished", f"The job has no results: its status is {job.status}.")
    names = list(stored_document(job, COLLECTION)["assets"])
    if (name := request.args.get("output", next(iter(names), ""))) not in names:
        raise OpenEOError("FileNotFound", f"The job has no such output. It has {listing(names)}.")
    if not (path := services().home.results(job.id, job.attempt) / name).exists():
        raise OpenEOError("FileNotFound", f"The file '{name}' is gone from the server.")
    return series(path, stored_document(job, item_name(path)))


@blueprint.post("/layout")
def layout() -> dict[str, Any]:
    try:
        return laid_out(Diagram.model_validate(body()))
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = "/".join(map(str, fault["loc"])) or "body"
        raise OpenEOError("BadRequest", f"'{where}' is invalid: {fault['msg']}.") from None


def _record(job: Job) -> Path:
    if job.status not in ENDED:
        raise OpenEOError("JobNotFinished", f"The job '{job.id}' has no provenance yet: it is {job.status}.")
    if not (path := services().home.results(job.id, job.attempt) / DOCUMENT).exists():
        raise OpenEOError("FileNotFound", f"The job '{job.id}' has left no provenance.")
    return path
