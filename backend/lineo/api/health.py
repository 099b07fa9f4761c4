"""What an operator's programs ask: whether the server works, and its metrics."""

import logging
from typing import Any

from flask import Blueprint, Response, g
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from lineo.api.context import public, services
from lineo.store.database import cause, is_full
from lineo.store.tables import ADMIN, users
from lineo_processes.errors import OpenEOError

logger = logging.getLogger(__name__)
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


@blueprint.app_errorhandler(OperationalError)
def _no_database(error: OperationalError) -> tuple[dict[str, Any], int]:
    """With 503, clients that poll a job ask again. The cause may name hosts, so it is only logged."""
    logger.error("The database cannot be used: %s", cause(error))
    reason = ": its disk has no room" if is_full(error) else ""
    message = f"The database cannot be used just now{reason}."
    return {"code": "InfrastructureMaintenance", "message": message}, 503
