"""Who the caller is. Every view needs a token unless it is marked `@public`."""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import current_app, g, request

from lineo.api.context import services
from lineo.auth.settings import BUILT_IN, OUTSIDE
from lineo_processes.errors import OpenEOError

View = TypeVar("View", bound=Callable[..., Any])
_PUBLIC: set[Callable[..., Any]] = set()


def public(view: View) -> View:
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
