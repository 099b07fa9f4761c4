"""Every failure leaves as an openEO error."""

import logging
from typing import Any

from flask import Blueprint, request
from sqlalchemy.exc import OperationalError
from werkzeug.exceptions import HTTPException

from lineo.redaction import for_users
from lineo.store.database import cause, is_full
from lineo.store.disk import NO_ROOM
from lineo_processes.errors import OpenEOError
from lineo_processes.limits import BODY

logger = logging.getLogger(__name__)
blueprint = Blueprint("errors", __name__)

# From the API's list of errors. All others, those of processes included, are the caller's fault: 400.
STATUS = {
    "AuthenticationRequired": 401,
    "AuthenticationSchemeInvalid": 403,
    "CredentialsInvalid": 403,
    "PermissionsInsufficient": 403,
    "TokenInvalid": 403,
    "CollectionNotFound": 404,
    "FileNotFound": 404,
    "JobNotFound": 404,
    "NotFound": 404,
    "ProcessGraphNotFound": 404,
    "ServiceNotFound": 404,
    "RequestTimeout": 408,
    "ResultLinkExpired": 410,
    "TooManyJobs": 429,
    "Internal": 500,
    "StorageFailure": 500,
    "FeatureUnsupported": 501,
    "InfrastructureBusy": 503,
}


def described(error: OpenEOError) -> dict[str, Any]:
    return {"code": error.code, "message": for_users(str(error))}


@blueprint.app_errorhandler(OpenEOError)
def _refused(error: OpenEOError) -> tuple[dict[str, Any], int]:
    return described(error), STATUS.get(error.code, 400)


@blueprint.app_errorhandler(HTTPException)
def _not_routed(error: HTTPException) -> tuple[dict[str, Any], int, list[tuple[str, str]]]:
    known = {
        404: ("NotFound", f"There is nothing at {request.path}."),
        405: ("MethodNotAllowed", f"{request.path} does not take {request.method}."),
        413: ("FileSizeExceeded", f"The request's body is too large. {BODY}"),
    }
    code, message = known.get(error.code or 0, (error.name.replace(" ", ""), error.description))
    headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
    return {"code": code, "message": message}, STATUS.get(code, error.code or 400), headers


@blueprint.app_errorhandler(OperationalError)
def _no_database(error: OperationalError) -> tuple[dict[str, Any], int]:
    """With 503, clients that poll a job ask again. The cause may name hosts, so it is only logged."""
    logger.error("The database cannot be used: %s", cause(error))
    message = f"The database cannot be used just now{': its disk has no room' * is_full(error)}."
    return {"code": "InfrastructureMaintenance", "message": message}, 503


@blueprint.app_errorhandler(Exception)
def _broken(error: Exception) -> tuple[dict[str, Any], int]:
    logger.error("%s %r failed", request.method, request.path, exc_info=error)
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return _refused(OpenEOError("StorageFailure", "The server's disk has no room."))
    return {"code": "Internal", "message": "Lineo has a fault. The server's log has the details."}, 500
