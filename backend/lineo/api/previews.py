"""A graph on a map, with nothing stored: each request brings the graph again."""

import hashlib
from typing import Any

from flask import Blueprint, Response, g

from lineo.api.bodies import body
from lineo.api.context import services
from lineo.api.tiles import numbered
from lineo.api.waiting import caller_has_left
from lineo.graph.parse import parse
from lineo.record import as_json
from lineo.services.configuration import completed, palette
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("previews", __name__)


@blueprint.post("/preview")
def describe() -> dict[str, Any]:
    service = _unstored()
    drawing = services().tiles.try_out(g.user, service, caller_has_left)
    colours = [f"#{colour.tobytes().hex()}" for colour in palette(service["configuration"]["colormap"])]
    return drawing.attributes | {"dimensions": drawing.dimensions, "colors": colours}


@blueprint.post("/preview/<z>/<x>/<y>.png")
def tile(z: str, x: str, y: str) -> Response:
    service = _unstored()
    asked = numbered(z, x, y, service["configuration"]["tile_size"])
    return Response(
        services().tiles.try_out(g.user, service, caller_has_left, asked).png, mimetype="image/png"
    )


def _unstored() -> dict[str, Any]:
    """The same request has the same revision, under which a worker keeps the map open for the next tile."""
    given = body()
    parse(given.get("process"))
    if not isinstance(configuration := given.get("configuration") or {}, dict):
        raise OpenEOError("ServiceConfigInvalid", "The 'configuration' must be an object.")
    service = {"process": given["process"], "configuration": completed(configuration)}
    return service | {
        "id": "preview",
        "revision": hashlib.sha256(as_json([g.user, service]).encode()).hexdigest(),
    }
