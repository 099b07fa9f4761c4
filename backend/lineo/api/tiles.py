"""A web service's tiles. The key in their URL stands in for a token."""

import hmac
from typing import Any

from flask import Blueprint, Response, request, url_for
from sqlalchemy import Row

from lineo.api.authentication import public
from lineo.api.context import services
from lineo.api.waiting import caller_has_left
from lineo.services.tile import MAX_ZOOM, Tile
from lineo.store.services import for_link, no_service
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("tiles", __name__)


@blueprint.get("/tiles/<service_id>/<z>/<x>/<y>.png")
@public
def tile(service_id: str, z: str, x: str, y: str) -> Response:
    service = _enabled(service_id)
    asked = numbered(z, x, y, service.configuration["tile_size"])
    response = Response(services().tiles.png(service, asked, caller_has_left), mimetype="image/png")
    _enabled(service_id)  # still, after the wait
    # A browser may keep it, but must ask each time, or it would miss new data and the service's end.
    response.headers["Cache-Control"] = "private, no-cache"
    response.add_etag()
    response.make_conditional(request)
    return response


def numbered(z: str, x: str, y: str, size: int) -> Tile:
    numbers = [int(each) for each in (z, x, y) if each.isdecimal() and len(each) < 10]
    if len(numbers) < 3 or not (asked := Tile._make([*numbers, size])).exists:
        raise OpenEOError("NotFound", f"A tile's z is from 0 to {MAX_ZOOM}, and its x and y are below 2^z.")
    return asked


def template(service: dict[str, Any]) -> str:
    """The key is in the query, which Lineo never logs."""
    place: dict[str, Any] = {"service_id": service["id"], "key": service["key"], "z": 0, "x": 0, "y": 0}
    return url_for("tiles.tile", _external=True, **place).replace("/0/0/0.png", "/{z}/{x}/{y}.png")


def _enabled(service_id: str) -> Row:
    """A wrong key tells nothing about the service."""
    service, key = for_link(services().home.database, service_id), request.args.get("key", "")
    if service is None or not hmac.compare_digest(key.encode(), service.key.encode()):
        raise no_service(service_id)
    if not service.enabled:
        raise OpenEOError("ServiceNotFound", f"The service '{service_id}' is disabled.")
    return service
