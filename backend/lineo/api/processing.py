"""Validation and synchronous requests."""

import os
import tempfile
import time
import zipfile
from pathlib import Path
from typing import IO, Any

from flask import Blueprint, Response, g, jsonify, send_file

from lineo import provenance
from lineo.api.context import body, caller_has_left, services, submit
from lineo.api.errors import STATUS, described
from lineo.api.results import provenance_links, stored_document
from lineo.engine.validate import validate
from lineo.jobs.job import ACTIVE, SYNC, Job
from lineo.jobs.questions import ANSWER
from lineo.stac.results import COLLECTION
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("processing", __name__)

_PATIENCE_SECONDS = 30 * 60  # as long as the Python client waits


@blueprint.post("/validation")
def validation() -> dict[str, Any]:
    access = services().access(g.user)
    errors = validate(body(), services().catalog, access)
    return {"errors": [described(each) | ({"node_id": each.node} if each.node else {}) for each in errors]}


@blueprint.post("/result")
def result() -> Response:
    desk = services().desk
    desk.forget_requests(before=time.time() - services().links.lifetime)
    job = awaited(submit(SYNC))
    if job.error:
        response = jsonify(code=job.error["code"], message=job.error["message"])
        response.status_code = STATUS.get(job.error["code"], 400)
    else:
        response = _hand_over(job)
    for link in provenance_links(job)[:1]:
        response.headers["Link"] = '<{href}>; rel="{rel}"; type="{type}"'.format(**link)
    return response


def awaited(job: Job) -> Job:
    """Starts it, and gives it back once it has ended."""
    desk = services().desk
    desk.start(job)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (job := desk.wait(job, 0.5)).status in ACTIVE:
        if caller_has_left() or time.monotonic() > deadline:
            desk.delete(job)
            raise OpenEOError("RequestTimeout", "The request took more than 30 minutes. Use a batch job.")
    return job


def answered(question: Job) -> Response:
    asked = awaited(question)
    try:
        if asked.status != "finished":
            error = asked.error or {"code": "Internal", "message": "The server was stopped. Ask again."}
            raise OpenEOError(error["code"], error["message"])
        answer = services().home.results(asked.id, asked.attempt) / ANSWER
        return Response(answer.read_bytes(), mimetype="application/json")
    finally:
        services().desk.delete(asked)


def _hand_over(job: Job) -> Response:
    """Send the files, in a zip if there are several. Only the provenance is kept."""
    folder = services().home.results(job.id, job.attempt)
    assets = stored_document(job, COLLECTION)["assets"]
    if len(assets) == 1:
        [(name, asset)] = assets.items()
        stream, media_type = (folder / name).open("rb"), asset["type"]
    else:
        name, stream, media_type = (
            "openEO.zip",
            _zipped([folder / name for name in assets]),
            "application/zip",
        )
    for path in folder.iterdir():
        if path.name != provenance.DOCUMENT:
            path.unlink()
    response = send_file(stream, media_type, download_name=name)
    response.content_length = os.fstat(stream.fileno()).st_size
    return response


def _zipped(paths: list[Path]) -> IO[bytes]:
    stream = tempfile.TemporaryFile(dir=paths[0].parent)  # noqa: SIM115 - the response closes it
    with zipfile.ZipFile(stream, "w") as archive:
        for path in paths:
            archive.write(path, path.name)
    stream.seek(0)
    return stream
