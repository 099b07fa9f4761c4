"""Where a page should draw the boxes and arrows of a graph."""

from typing import Any

from flask import Blueprint

from lineo.api.bodies import body, validated
from lineo.api.waiting import own_turn
from lineo.provenance.layout import Diagram, laid_out

blueprint = Blueprint("layout", __name__)


@blueprint.post("/layout")
def layout() -> dict[str, Any]:
    diagram = validated(Diagram, body(), "BadRequest")
    with own_turn():
        return laid_out(diagram)
