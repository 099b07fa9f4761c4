"""Lets in the bearers of an outside OpenID provider's tokens."""

import glob
import json
import logging
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import jwt
import requests
from authlib.common.security import is_secure_transport

from lineo.auth.accounts import GUEST, Accounts, digest
from lineo.auth.settings import Login
from lineo_processes.errors import OpenEOError

logger = logging.getLogger(__name__)

_ALGORITHMS = [family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512")] + ["EdDSA"]
_SKEW_SECONDS = 30  # between the two clocks
_TIMEOUT_SECONDS = 5
_COOLDOWN_SECONDS = 2  # a token with an unknown key has the keys fetched again, but no more often


class Issuer:
    def __init__(self, login: Login, accounts: Accounts) -> None:
        self._login, self._accounts = login, accounts

    def owner(self, token: str) -> str:
        """An account of their own, whatever the token calls them. It is made at their first request."""
        claims = self._verified(token)
        if not any(_fits(claims, rule) for rule in self._login.admitted):
            message = f"This server does not let in sub={claims['sub']}. Ask its operator."
            raise OpenEOError("PermissionsInsufficient", message)
        name = GUEST + digest(json.dumps([claims["iss"], claims["sub"]]))[:32]
        if not self._accounts.check_enabled(name):
            self._accounts.ensure_owner(name)
        return name

    def _verified(self, token: str) -> dict[str, Any]:
        try:
            key_id = jwt.get_unverified_header(token).get("kid", "")
            claims = jwt.decode(
                token,
                self._key(key_id),
                _ALGORITHMS,
                {"require": ["exp", "sub"]},
                issuer=self._login.issuer,
                audience=self._login.audience,
                leeway=_SKEW_SECONDS,
            )
        except jwt.PyJWTError as error:
            raise OpenEOError("TokenInvalid", f"The token is not valid: {error}. Log in again.") from None
        if not claims["sub"]:
            raise OpenEOError("TokenInvalid", "The token names nobody.")
        return claims

    def _key(self, key_id: str) -> jwt.PyJWK:
        try:
            return self._keys.get_signing_key(key_id)
        except (jwt.PyJWKClientConnectionError, OSError, ValueError) as error:
            logger.error("The keys of %s cannot be read: %s", self._login.issuer, error)
            message = "The keys of the OpenID provider cannot be read. The server's log has the details."
            raise OpenEOError("InfrastructureBusy", message) from None

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        """Found at first use, so that the server starts while the provider is down."""
        url = f"{str(self._login.issuer).rstrip('/')}/.well-known/openid-configuration"
        response = requests.get(url, timeout=_TIMEOUT_SECONDS, allow_redirects=False)
        response.raise_for_status()
        match response.json():
            case {"issuer": self._login.issuer, "jwks_uri": str(keys)} if is_secure_transport(keys):
                return jwt.PyJWKClient(keys, timeout=_TIMEOUT_SECONDS, cooldown_duration=_COOLDOWN_SECONDS)
        raise ValueError(f"{url} names another issuer, or no https jwks_uri.")


def _fits(claims: dict[str, Any], rule: str) -> bool:
    claim, _, wanted = rule.partition("=")
    found = claims.get(claim)
    values = [each for each in (found if isinstance(found, list) else [found]) if isinstance(each, str)]
    if claim == "email":
        if claims.get("email_verified") is not True:  # many providers let users type in any address
            return False
        wanted, values = wanted.lower(), [each.lower() for each in values]
    pattern = "*".join(map(glob.escape, wanted.split("*")))
    return any(fnmatchcase(each, pattern) for each in values)
