"""Any page may call the API. That is safe because a token, and never a cookie, lets a caller in."""

from flask import Blueprint, Response, request

blueprint = Blueprint("cors", __name__)

# Those that the API asks for, and those that a page needs to read a file in ranges and to name it.
_EXPOSED = (
    "Link, Location, OpenEO-Costs, OpenEO-Identifier, Accept-Ranges, Content-Disposition, Content-Range, ETag"
)
_ALLOWED = "Authorization, Content-Type, Range, If-Match, If-Modified-Since, If-None-Match, If-Range"
_PREFLIGHT_SECONDS = 7200  # the longest that Chromium keeps an answer


@blueprint.after_app_request
def _allow_browsers(response: Response) -> Response:
    response.headers["Access-Control-Allow-Origin"] = "*"
    response.headers["Access-Control-Expose-Headers"] = _EXPOSED
    if request.method == "OPTIONS" and response.status_code == 200:
        response.status_code, response.mimetype = 204, "application/json"
        response.headers["Access-Control-Allow-Methods"] = response.headers["Allow"]
        response.headers["Access-Control-Allow-Headers"] = _ALLOWED
        response.access_control_max_age = _PREFLIGHT_SECONDS
    return response
