"""Nothing that users can put into a response may run in this origin, where the web page keeps its token."""

from flask import Blueprint, Response, request

blueprint = Blueprint("inert", __name__)

_WITH_FILES = ("results", "processing", "files")  # the blueprints that send results and uploads
_SHOWN = ("image/png", "image/svg+xml", "application/json")  # a browser saves their other files


@blueprint.after_app_request
def _disarm(response: Response) -> Response:
    headers = response.headers
    headers["X-Content-Type-Options"] = "nosniff"
    headers.setdefault("Content-Security-Policy", "default-src 'none'; sandbox")  # a page states its own
    headers.setdefault("Referrer-Policy", "no-referrer")  # a URL may hold a signature
    disposition = headers.get("Content-Disposition")
    if disposition and request.blueprint in _WITH_FILES and response.mimetype not in _SHOWN:
        headers["Content-Disposition"] = disposition.replace("inline", "attachment", 1)
    return response
