"""Why a pixel of a job's result has its value."""

from flask import Blueprint, Response, request

from lineo.api.context import own_job, services
from lineo.api.processing import awaited
from lineo.jobs.questions import ANSWER, ask
from lineo.replay.explain.place import Question, point
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("explain", __name__)


@blueprint.get("/jobs/<job_id>/explain")
def explain(job_id: str) -> Response:
    job, desk = own_job(job_id), services().desk
    if job.status != "finished":
        raise OpenEOError("JobNotFinished", f"The job has no result to explain: its status is {job.status}.")
    lon, lat = point(request.args.get("at", ""))
    question = Question(lon, lat, *map(request.args.get, ("band", "time", "output")))
    asked = awaited(ask(desk, job, question))
    try:
        if asked.status != "finished":
            error = asked.error or {"code": "Internal", "message": "The server was stopped. Ask again."}
            raise OpenEOError(error["code"], error["message"])
        answer = services().home.results(asked.id, asked.attempt) / ANSWER
        return Response(answer.read_bytes(), mimetype="application/json")
    finally:
        desk.delete(asked)
