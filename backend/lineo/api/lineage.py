"""Which of the caller's jobs are derived from a file."""

import re
from typing import Any

from flask import Blueprint, g, request, url_for

from lineo.api.context import services
from lineo.store.lineage import derived_from
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("lineage", __name__)


@blueprint.get("/impact")
def impact() -> dict[str, Any]:
    """The file is only looked up, never opened."""
    paths, sha256 = request.args.getlist("file")[:1], request.args.get("sha256", "").lower()
    if not re.fullmatch(r"([0-9a-f]{64})?", sha256) or not (paths or sha256):
        raise OpenEOError("BadRequest", "Give a 'file' as provenance spells it, or its 'sha256' in hex.")
    found = derived_from(services().home.database, paths, sha256, g.user)
    links = [{"rel": "item", "href": url_for("jobs.describe", job_id=job, _external=True)} for job in found]
    return {"jobs": found, "links": links}
