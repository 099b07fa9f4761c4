"""What an operator's programs ask: whether the server works, and its metrics."""

from flask import Blueprint, Response, g
from sqlalchemy import select

from lineo.api.authentication import public
from lineo.api.context import services
from lineo.store.tables import ADMIN, users
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("health", __name__)

_READERS = ADMIN, "metrics"  # the second, so that Prometheus need not hold the rights of the first
_PROBE = select(users.c.name).limit(1)
_FRESH = {"Cache-Control": "no-store"}


@blueprint.get("/health")
@public
def health() -> tuple[dict[str, str], dict[str, str]]:
    with services().home.database.connect() as connection:
        connection.scalar(_PROBE)
    return {"status": "ok"}, _FRESH


@blueprint.get("/metrics")
def metrics() -> Response:
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

    from lineo.jobs.metrics import Metrics

    if g.user not in _READERS:
        raise OpenEOError("PermissionsInsufficient", "Only the accounts 'admin' and 'metrics' may read this.")
    text = generate_latest(Metrics(services().home.database))
    return Response(text, content_type=CONTENT_TYPE_LATEST, headers=_FRESH)
