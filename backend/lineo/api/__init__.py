"""The openEO API: one blueprint for each resource. They translate HTTP, and leave the work to others."""

from collections.abc import Callable
from functools import partial
from typing import Any

from flask import Flask, Response, request
from flask.json.provider import DefaultJSONProvider

from lineo.api import (
    accounts,
    collections,
    discovery,
    errors,
    explain,
    jobs,
    lineage,
    process_graphs,
    processing,
    results,
    tiles,
)
from lineo.api import services as web_services
from lineo.api.context import Services, authenticate
from lineo.auth.accounts import Accounts
from lineo.catalog.folders import Catalog
from lineo.jobs.bells import Bells
from lineo.jobs.desk import Desk
from lineo.jobs.links import access_for
from lineo.record import as_json
from lineo.store.home import Home
from lineo.store.signing import Links

MAX_BODY_BYTES = 32 * 2**20


class _Json(DefaultJSONProvider):
    def dumps(self, obj: Any, **_: Any) -> str:
        return as_json(obj)


def create_app(
    home: Home, catalog: Catalog, bells: Bells, link_lifetime: int, allowed: tuple[str, ...] = ()
) -> Flask:
    links, access = Links(home.signing_key(), link_lifetime), partial(access_for, home=home, allowed=allowed)
    services = Services(home, catalog, Accounts(home.database), Desk(home, bells), links, access)
    return assemble(services, authenticate)


def assemble(services: Services, identify: Callable[[], None]) -> Flask:
    """`identify` sets `g.user` before each request, or refuses it."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES
    app.json = _Json(app)
    app.url_map.strict_slashes = False  # clients do not follow redirects
    app.extensions["lineo"] = services
    for resource in (
        discovery,
        accounts,
        collections,
        process_graphs,
        processing,
        jobs,
        lineage,
        results,
        explain,
        web_services,
        tiles,
        errors,
    ):
        app.register_blueprint(resource.blueprint)
    app.before_request(identify)
    app.after_request(_allow_browsers)
    return app


def _allow_browsers(response: Response) -> Response:
    """Any page may call the API. That is safe because a token, and never a cookie, lets a caller in."""
    response.headers["Access-Control-Allow-Origin"] = "*"
    response.headers["Access-Control-Expose-Headers"] = "Link, Location, OpenEO-Costs, OpenEO-Identifier"
    response.headers["X-Content-Type-Options"] = "nosniff"
    if request.method == "OPTIONS" and response.status_code == 200:
        response.status_code = 204
        response.headers["Access-Control-Allow-Methods"] = response.headers["Allow"]
        response.headers["Access-Control-Allow-Headers"] = "Authorization, Content-Type, Range"
    return response
