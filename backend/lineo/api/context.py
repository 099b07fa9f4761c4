"""What every view needs: the services, the caller and the request's body."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, TypeVar

import pydantic
import pydantic_core
from flask import current_app, g, request

from lineo.auth.accounts import Accounts
from lineo.catalog.folders import Catalog
from lineo.graph.parse import parse
from lineo.jobs.desk import Desk
from lineo.jobs.job import Job
from lineo.jobs.tiles import Tiles
from lineo.sources.access import Access
from lineo.store.home import Home
from lineo.store.signing import Links
from lineo_processes.errors import OpenEOError

View = TypeVar("View", bound=Callable[..., Any])
_PUBLIC: set[Callable[..., Any]] = set()


@dataclass(frozen=True)
class Services:
    home: Home
    catalog: Catalog
    accounts: Accounts
    desk: Desk
    links: Links
    access: Callable[[str], Access]  # what the graphs of this user may do
    just_started: set[str] = field(default_factory=set)  # jobs whose status nobody has asked for yet

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(self.home, self.catalog, self.desk, self.access)


def services() -> Services:
    return current_app.extensions["lineo"]


def public(view: View) -> View:
    """Every view needs a token unless it is marked with this."""
    _PUBLIC.add(view)
    return view


def authenticate() -> None:
    if (
        request.method == "OPTIONS"
        or not request.endpoint
        or current_app.view_functions[request.endpoint] in _PUBLIC
    ):
        return
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if not scheme:
        raise OpenEOError("AuthenticationRequired", "Log in first, for instance with authenticate_basic.")
    if scheme.lower() != "bearer":
        raise OpenEOError(
            "AuthenticationSchemeInvalid", "Send the token from /credentials/basic as a Bearer token."
        )
    g.user = services().accounts.owner(token.removeprefix("basic//"))


def own_job(job_id: str) -> Job:
    return services().desk.get(g.user, job_id)


def body() -> dict[str, Any]:
    try:
        parsed = pydantic_core.from_json(request.get_data(), allow_inf_nan=False)
        if b"Infinity" in pydantic_core.to_json(parsed):  # as 1e999 is parsed, or in a text
            json.dumps(parsed, allow_nan=False)  # the number could not be sent back
    except ValueError as error:
        raise OpenEOError("ProcessInvalid", f"The request's body is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise OpenEOError("ProcessInvalid", "The request's body must be a JSON object.")
    return parsed


class _Submission(pydantic.BaseModel):
    """The body of a new job or a synchronous request. Other fields, such as a budget, mean nothing here."""

    process: Any = None
    title: str | None = None
    description: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] | None = None
    job_options: dict[str, Any] | None = None


def submit(lane: str) -> Job:
    """A new job from the request. A graph that cannot even be parsed is refused here."""
    try:
        given = _Submission.model_validate(body())
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        raise OpenEOError("ProcessInvalid", f"'{fault['loc'][0]}' is invalid: {fault['msg']}.") from None
    if given.process is None:
        raise OpenEOError("ProcessGraphMissing", 'The body must be {"process": {"process_graph": ...}}.')
    parse(given.process)
    fields = {"options": given.job_options or {}, "log_level": given.log_level or "info"}
    return services().desk.create(
        g.user, lane, given.process, title=given.title, description=given.description, **fields
    )


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
