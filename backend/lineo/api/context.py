"""What every view needs: the services, the caller and the request's body."""

import json
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, TypeVar

import pydantic
import pydantic_core
from flask import current_app, g, request

from lineo.auth.accounts import Accounts
from lineo.auth.settings import BUILT_IN, OUTSIDE
from lineo.catalog.folders import Catalog
from lineo.graph.parse import parse
from lineo.jobs.desk import Desk
from lineo.jobs.holds import Holds
from lineo.jobs.job import Job
from lineo.jobs.tiles import Tiles
from lineo.sources.access import Access
from lineo.store.files import DEFAULT_QUOTA, UserFiles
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
    quota: int = DEFAULT_QUOTA  # in bytes, for each user's files
    holds: Holds = field(default_factory=Holds)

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
        raise OpenEOError("AuthenticationRequired", "Log in first, for instance with authenticate_oidc.")
    if scheme.lower() != "bearer":
        raise OpenEOError(
            "AuthenticationSchemeInvalid", "Send the token from /credentials/basic as a Bearer token."
        )
    method, _, token = token.rpartition("/")
    if method in ("", "basic/", f"oidc/{BUILT_IN}"):
        g.user = services().accounts.owner(token)
        g.token = token
    elif method == f"oidc/{OUTSIDE}" and (issuer := current_app.extensions.get("lineo.issuer")):
        g.user = issuer.owner(token)
    else:
        raise OpenEOError("TokenInvalid", "The token is not from a provider that /credentials/oidc lists.")


def caller_has_left() -> bool:
    """As when a notebook's cell is interrupted. Nobody could stop the work after that."""
    if (caller := request.environ.get("gunicorn.socket")) is None:  # it is in this process
        return False
    try:
        return not caller.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


def own_job(job_id: str) -> Job:
    return services().desk.get(g.user, job_id)


def own_files() -> UserFiles:
    return UserFiles(services().home.uploads(g.user), services().quota)


def body() -> dict[str, Any]:
    data = request.get_data()
    if request.content_length is None:  # Werkzeug cuts it off at the limit, and refuses only the next read
        request.stream.read(1)
    try:
        parsed = pydantic_core.from_json(data, allow_inf_nan=False)
        if b"Infinity" in pydantic_core.to_json(parsed):  # as 1e999 is parsed, or in a text
            json.dumps(parsed, allow_nan=False)  # the number could not be sent back
    except ValueError as error:
        raise OpenEOError("ProcessInvalid", f"The request's body is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise OpenEOError("ProcessInvalid", "The request's body must be a JSON object.")
    return parsed


class _Submission(pydantic.BaseModel):
    """The body of a job or a synchronous request. Other fields mean nothing here."""

    process: Any = None
    title: str | None = None
    description: str | None = None
    plan: str | None = None  # nothing is charged, so any will do
    budget: float | None = pydantic.Field(None, ge=0, strict=True)
    log_level: Literal["debug", "info", "warning", "error"] | None = None
    job_options: dict[str, Any] | None = None


def job_fields(given: dict[str, Any]) -> dict[str, Any]:
    """What a request sets, as a job has it. A graph that cannot even be parsed is refused here."""
    try:
        checked = _Submission.model_validate(given)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        raise OpenEOError("ProcessInvalid", f"'{fault['loc'][0]}' is invalid: {fault['msg']}.") from None
    fields = {name: getattr(checked, name) for name in checked.model_fields_set}
    if "process" in fields:
        if checked.process is None:
            raise OpenEOError("ProcessGraphMissing", 'The body must be {"process": {"process_graph": ...}}.')
        parse(checked.process)
    if "job_options" in fields:
        fields["options"] = fields.pop("job_options") or {}
        if fields["options"].keys() & {"grid", "period"}:
            from lineo.production.product import from_options  # its libraries would slow every start

            from_options(fields["options"])
    if "log_level" in fields:
        fields["log_level"] = checked.log_level or "info"
    return fields


def submit(lane: str) -> Job:
    """A new job from the request."""
    fields = job_fields(dict.fromkeys(_Submission.model_fields) | body())
    return services().desk.create(g.user, lane, **fields)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
