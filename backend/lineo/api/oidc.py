"""OpenID Connect as programs see it: the list of providers, and the built-in one."""

from typing import Any
from urllib.parse import urlsplit

from authlib.oauth2.rfc8628 import DEVICE_CODE_GRANT_TYPE
from flask import Blueprint, Response, current_app, request, url_for

from lineo.api.authentication import public
from lineo.api.context import services
from lineo.auth.clients import SCOPES, Client
from lineo.auth.provider import Provider, user_info
from lineo.auth.settings import BUILT_IN, OUTSIDE, Login
from lineo_processes.errors import OpenEOError

blueprint = Blueprint("oidc", __name__)

_DISCOVERY = "/.well-known/openid-configuration"
_CLIENT_METHODS = ["none", "client_secret_basic", "client_secret_post"]


def provider() -> Provider:
    return current_app.extensions["lineo.provider"]


def issuer() -> str:
    return url_for("oidc.configuration", _external=True).removesuffix(_DISCOVERY)


@blueprint.get("/credentials/oidc")
@public
def providers() -> dict[str, Any]:
    login = provider().login
    built_in = {
        "id": BUILT_IN,
        "issuer": issuer(),
        "title": "Lineo",
        "description": "Log in with the user name and password of your account on this server.",
        "scopes": ["openid"],
        "default_clients": [_default_client(client) for client in provider().clients.public()],
    }
    if not login.issuer:
        return {"providers": [built_in]}
    # The first is the default, so it must work without arguments.
    outside = _outside(login, login.issuer)
    return {"providers": [outside, built_in] if login.client else [built_in, outside]}


def _outside(login: Login, url: str) -> dict[str, Any]:
    email = ["email"] if any(rule.startswith("email=") for rule in login.admitted) else []
    scopes = list(dict.fromkeys(["openid", *email, *login.scopes]))
    described = {"id": OUTSIDE, "issuer": url.rstrip("/"), "title": urlsplit(url).hostname, "scopes": scopes}
    if not login.client:
        return described
    in_browser = ["authorization_code"] if login.redirect_urls else []
    client = Client(login.client, (DEVICE_CODE_GRANT_TYPE, *in_browser, "refresh_token"), login.redirect_urls)
    return described | {"default_clients": [_default_client(client)]}


def _default_client(client: Client) -> dict[str, Any]:
    grant_types = [each if each == "refresh_token" else f"{each}+pkce" for each in client.grant_types]
    redirects = {"redirect_urls": list(dict.fromkeys(client.redirect_urls))} if client.redirect_urls else {}
    return {"id": client.id, "grant_types": grant_types, **redirects}


@blueprint.get("/oidc" + _DISCOVERY)
@public
def configuration() -> dict[str, Any]:
    views = {
        "authorization_endpoint": "login.authorize",
        "device_authorization_endpoint": ".device_authorization",
        "token_endpoint": ".token",
        "revocation_endpoint": ".revoke",
        "userinfo_endpoint": ".userinfo",
        "jwks_uri": ".keys",
    }
    return {
        "issuer": issuer(),
        **{name: url_for(view, _external=True) for name, view in views.items()},
        "scopes_supported": list(SCOPES),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": [
            DEVICE_CODE_GRANT_TYPE,
            "authorization_code",
            "refresh_token",
            "client_credentials",
        ],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": _CLIENT_METHODS,
        "revocation_endpoint_auth_methods_supported": _CLIENT_METHODS,
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
        "request_uri_parameter_supported": False,
    }


@blueprint.get("/oidc/keys")
@public
def keys() -> Any:
    return provider().resolve_jwks().as_dict(private=False)


@blueprint.post("/oidc/device_authorization")
@public
def device_authorization() -> Response:
    return provider().begin_device_login(request.remote_addr or "")


@blueprint.post("/oidc/token")
@public
def token() -> Response:
    return provider().create_token_response()


@blueprint.post("/oidc/revoke")
@public
def revoke() -> Response:
    return provider().create_endpoint_response("revocation")


@blueprint.route("/oidc/userinfo", methods=["GET", "POST"])
@public
def userinfo() -> tuple[dict[str, Any], int, dict[str, str]]:
    """It checks the token itself, since its callers expect OAuth's refusal and not openEO's."""
    given = request.authorization
    try:
        name = services().accounts.owner(given.token or "" if given and given.type == "bearer" else "")
    except OpenEOError:
        return {"error": "invalid_token"}, 401, {"WWW-Authenticate": 'Bearer error="invalid_token"'}
    return user_info(name), 200, {"Cache-Control": "no-store"}
