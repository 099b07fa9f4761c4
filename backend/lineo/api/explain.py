"""Why a pixel of a job's result has its value."""

from flask import Blueprint, Response, request

from lineo.api.context import own_job, services
from lineo.api.processing import answered
from lineo.api.results import provenance_links
from lineo.jobs.questions import ask
from lineo.replay.explain.place import Question, point
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("explain", __name__)


@blueprint.get("/jobs/<job_id>/explain")
def explain(job_id: str) -> Response:
    job, desk = own_job(job_id), services().desk
    if job.status != "finished" and not (job.is_product and provenance_links(job)):
        raise OpenEOError("JobNotFinished", f"The job has no result to explain: its status is {job.status}.")
    lon, lat = point(request.args.get("at", ""))
    question = Question(lon, lat, *map(request.args.get, ("band", "time", "output")))
    return answered(ask(desk, job, question))
