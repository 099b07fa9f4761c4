"""Where a page should draw the boxes and arrows of a graph."""

from typing import Any

from flask import Blueprint

from lineo.api.bodies import body, validated
from lineo.provenance.layout import Diagram, laid_out

blueprint = Blueprint("layout", __name__)


@blueprint.post("/layout")
def layout() -> dict[str, Any]:
    return laid_out(validated(Diagram, body(), "BadRequest"))
