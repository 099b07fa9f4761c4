"""The pages on which a person confirms a login. Each takes the password, so there is no cookie."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from authlib.oauth2.rfc6749 import OAuth2Error
from flask import Blueprint, Response, make_response, render_template, request, url_for

from lineo.api.authentication import public
from lineo.api.context import services
from lineo.api.oidc import provider
from lineo.auth.vouchers import spelled
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("login", __name__, template_folder="templates")

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",  # with no-referrer, a browser would hide the form's origin too
    "Cache-Control": "no-store",
}


def device_page() -> str:
    return url_for("login.device", _external=True)


@blueprint.route("/oidc/device", methods=["GET", "POST"])
@public
def device() -> Response:
    if not (code := request.args.get("user_code")):
        return _page("code")
    try:
        voucher = provider().waiting(code, request.remote_addr or "")
    except OpenEOError as error:
        return _page("code", 403, problem=error)
    asking: dict[str, Any] = {"client": voucher.client, "code": spelled(code)}
    if request.method != "POST":
        return _page("confirm", **asking)
    try:
        with _confirming_user() as user:
            is_first = provider().vouchers.answer(voucher, user)
    except OpenEOError as error:
        return _page("confirm", 403, problem=error, **asking)
    return _page("done", user=user) if is_first else _page("code", 403, problem="This code has been used.")


@blueprint.route("/oidc/authorize", methods=["GET", "POST"])
@public
def authorize() -> Response:
    try:
        grant = provider().begin_browser_login()
    except OAuth2Error as error:
        if error.redirect_uri:
            return provider().handle_error_response(None, error)
        return _page("refused", 400, problem=error.description or error.error)
    asking = {"client": grant.client.id, "site": grant.redirect_uri}
    if request.method != "POST":
        return _page("confirm", **asking)
    try:
        with _confirming_user() as user:
            return provider().end_browser_login(grant, user)
    except OpenEOError as error:
        return _page("confirm", 403, problem=error, **asking)


@contextmanager
def _confirming_user() -> Iterator[str | None]:
    """None if the person has cancelled."""
    if "cancel" in request.form:
        yield None
        return
    name = request.form.get("username", "").strip()
    with services().accounts.proven(name, request.form.get("password", ""), request.remote_addr or ""):
        yield name


@blueprint.before_request
def _refuse_other_sites() -> Response | None:
    if request.method == "POST" and _is_from_another_site():
        return _page("refused", 403, problem="The form was sent from another site.")
    return None


def _is_from_another_site() -> bool:
    """Browsers send the first header only over https and to loopback, and the second with every form."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    own = urlsplit(device_page())
    return request.origin not in (None, f"{own.scheme}://{own.netloc}")


@blueprint.after_request
def _protect(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _page(name: str, status: int = 200, **values: Any) -> Response:
    server = urlsplit(device_page()).netloc
    return make_response(render_template(f"login/{name}.html", server=server, **values), status)
