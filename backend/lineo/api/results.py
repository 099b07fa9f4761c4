"""A job's results, and the signed links to them.

The STAC on disk has relative links. Each is replaced by a signed URL as a document goes out.
"""

import os
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from flask import Blueprint, Response, request, send_file, url_for
from werkzeug.exceptions import RequestedRangeNotSatisfiable
from werkzeug.wsgi import FileWrapper, wrap_file

from lineo import provenance
from lineo.api.context import own_job, public, services, timestamp
from lineo.formats.geotiff import GEOTIFF
from lineo.jobs.job import ACTIVE, ENDED, Job
from lineo.provenance.files import rendered
from lineo.record import as_json, with_member
from lineo.stac.results import COLLECTION, ITEM_ENDING, empty_collection, read_stac
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("results", __name__)


@blueprint.get("/jobs/<job_id>/results")
def list_results(job_id: str) -> tuple[Response | dict[str, Any], int, dict[str, str]]:
    job = own_job(job_id)
    if job.error and not _is_partial():
        return {"id": job.id, "level": "error", **job.error, "links": provenance_links(job)}, 424, {}
    return _signed_document(job, COLLECTION, services().links.expiry()), 200, {"OpenEO-Costs": "0"}


def _is_partial() -> bool:
    if (given := request.args.get("partial", "").lower()) not in ("", "true", "false"):
        raise OpenEOError("BadRequest", "'partial' must be true or false.")
    return given == "true"


@blueprint.get("/results/<job_id>/<name>")
@public
def download(job_id: str, name: str) -> Response:
    job = services().desk.for_link(job_id)
    if job is None:
        raise OpenEOError("JobNotFound", f"There is no job '{job_id}'.")
    services().links.check(job.id, job.attempt, name, request.args)
    folder = services().home.results(job.id, job.attempt)
    if name == COLLECTION or name.endswith(ITEM_ENDING):
        # Its links end when it does, or a link could be used to get itself renewed for ever.
        response = _signed_document(job, name, int(request.args["expires"]))
        response.make_conditional(request, accept_ranges=True, complete_length=response.content_length)
        return response
    if name in provenance.MEDIA_TYPES:
        try:
            rendered(folder, name)
        except FileNotFoundError:
            raise _gone(provenance.DOCUMENT) from None
    media_type = provenance.MEDIA_TYPES.get(name) or _asset_type(job, folder, name)
    response = sent(folder, name, media_type)
    if name == provenance.DOCUMENT:  # a synchronous request links only this, and has no other way to the rest
        expires = int(request.args["expires"])
        response.headers["Link"] = ", ".join(
            f'<{_signed(job, each["href"], expires)}>; rel="alternate"; type="{each["type"]}"'
            for each in _forms()[1:]
        )
    return response


def sent(folder: Path, name: str, media_type: str) -> Response:
    """The Python client asks for every file as a range, which Werkzeug would copy through Python."""
    request.environ.setdefault("wsgi.file_wrapper", _LargeReads)
    try:  # once, since an upload may replace it between a look at its length and the reading
        file = (folder / name).open("rb", buffering=0)
    except FileNotFoundError:
        raise OpenEOError("FileNotFound", f"The file '{name}' is gone from the server.") from None
    status = os.fstat(file.fileno())
    version = f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"
    response = send_file(
        file, media_type, download_name=name, conditional=False, etag=version, last_modified=status.st_mtime
    )
    response.headers["Content-Security-Policy"] = "default-src 'none'; sandbox"
    response.content_length = status.st_size
    try:
        response.make_conditional(request, accept_ranges=True, complete_length=status.st_size)
    except RequestedRangeNotSatisfiable:
        file.close()
        raise
    if response.status_code == 206 and "gunicorn.socket" in request.environ:
        file.seek(response.content_range.start or 0)
        response.response = wrap_file(request.environ, file)  # gunicorn sends up to the Content-Length
    return response


class _LargeReads(FileWrapper):
    """With no server to send the file, it would be read 8 kB at a time."""

    def __init__(self, file: IO[bytes], _: int) -> None:
        super().__init__(file, 2**20)


def provenance_links(job: Job) -> list[dict[str, str]]:
    if (
        job.status not in ENDED
        or not (services().home.results(job.id, job.attempt) / provenance.DOCUMENT).exists()
    ):
        return []
    expires = services().links.expiry()
    return [link | {"href": _signed(job, link["href"], expires)} for link in _forms(rel=provenance.RELATION)]


def _forms(**fields: Any) -> list[dict[str, Any]]:
    """A link or an asset for each form of the provenance. The STAC on disk has only those beside it."""
    return [{**fields, "href": name, "type": kind} for name, kind in provenance.MEDIA_TYPES.items()]


def stored_document(job: Job, name: str) -> dict[str, Any]:
    return _read(services().home.results(job.id, job.attempt) / name)[0]


def _asset_type(job: Job, folder: Path, name: str) -> str:
    if job.is_product:  # whose collection is still growing, and lists no task's record
        return "application/json" if name.endswith(".json") else GEOTIFF.media_type
    return _asset_types(folder)[name]


@lru_cache(maxsize=16)
def _asset_types(folder: Path) -> dict[str, str]:
    """Kept, since the client asks twice for each file, and there may be thousands."""
    return {name: asset["type"] for name, asset in _read(folder / COLLECTION)[0]["assets"].items()}


def _read(path: Path) -> tuple[dict[str, Any], str]:
    try:
        return read_stac(path)
    except FileNotFoundError:
        raise _gone(path.name) from None


def _gone(name: str) -> OpenEOError:
    return OpenEOError("FileNotFound", f"The job's '{name}' is gone from the server. Start it again.")


def _signed(job: Job, name: str, expires: int) -> str:
    query: dict[str, Any] = services().links.query(job.id, job.attempt, name, expires)
    if name == COLLECTION and job.status != "finished":
        query["partial"] = "true"
    return url_for("results.download", job_id=job.id, name=name, _external=True, **query)


def _so_far(job: Job, name: str) -> tuple[dict[str, Any], str]:
    """A product's files appear task by task. Those of any other job appear together as it finishes."""
    path = services().home.results(job.id, job.attempt) / name
    if job.status == "finished" or (
        job.is_product and (_is_partial() or name != COLLECTION) and path.exists()
    ):
        return _read(path)
    if job.status == "created":
        raise OpenEOError("JobNotStarted", "The job has not been started.")
    if _is_partial():
        return empty_collection(job.id), ""
    if job.status in ACTIVE:
        raise OpenEOError("JobNotFinished", f"The job is still {job.status}.")
    ending = "failed" if job.error else "was canceled"
    raise OpenEOError("JobNotFinished", f"The job {ending}. Its description links its provenance.")


def _signed_document(job: Job, name: str, expires: int) -> Response:
    document, providers = _so_far(job, name)
    forms = _forms if job.status == "finished" or provenance_links(job) else lambda **_: []
    own = {"href": name, "type": "application/json" if name == COLLECTION else "application/geo+json"}
    document["links"].append({"rel": "self", **own})
    if name == COLLECTION:
        document["links"].append({"rel": "canonical", **own})
        document |= {
            key: text for key, text in {"title": job.title, "description": job.description}.items() if text
        }
        status = "running" if job.status in ACTIVE else job.status  # the API knows no "queued" here
        document |= {"openeo:status": status, "expires": timestamp(expires)}
        others = [link for link in document["links"] if link["rel"] != provenance.RELATION]
        document["links"] = others + forms(rel=provenance.RELATION)
    # A task's item has a record of its own.
    if job.options.get("provenance_assets") is True if name == COLLECTION else not job.is_product:
        document["assets"] |= {each["href"]: each for each in forms(title="Provenance", roles=["metadata"])}
    for target in (*document["assets"].values(), *document["links"]):
        is_source = target.get("rel") == "derived_from"
        target["href"] = (
            _source_url(target) if is_source else _signed(job, target["href"].removeprefix("./"), expires)
        )
    text = with_member(document, "providers", providers) if providers else as_json(document)
    return Response(text, mimetype=own["type"])


def _source_url(link: dict[str, str]) -> str:
    """Another job's results are not signed: whoever has this job's link has no right to those."""
    if "lineo:collection" in link:
        return url_for(
            "collections.describe_collection", collection_id=link["lineo:collection"], _external=True
        )
    if "lineo:job" in link:
        return url_for("results.list_results", job_id=link["lineo:job"], _external=True)
    return link["href"]
