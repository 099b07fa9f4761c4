"""Authlib's revocation endpoint (RFC 7009), joined to Lineo's tokens and vouchers."""

from dataclasses import dataclass
from typing import Any

from authlib.oauth2.rfc6749 import OAuth2Request
from authlib.oauth2.rfc7009 import RevocationEndpoint

from lineo.auth.clients import Client
from lineo.auth.vouchers import REFRESH_TOKEN, Voucher


@dataclass(frozen=True)
class _AccessToken:
    text: str

    def check_client(self, client: Client) -> bool:
        return True  # whoever holds it could log out with it anyway


class Revocation(RevocationEndpoint):
    server: Any

    def query_token(self, token_string: str, token_type_hint: str) -> Voucher | _AccessToken | None:
        if token_type_hint == "refresh_token":
            return self.server.vouchers.find(REFRESH_TOKEN, token_string)
        return _AccessToken(token_string) if self.server.accounts.bearer(token_string) else None

    def revoke_token(self, token: Voucher | _AccessToken, request: OAuth2Request) -> None:
        """Either kind ends the whole login."""
        if isinstance(token, Voucher):
            self.server.vouchers.spend(token)
        else:
            self.server.accounts.revoke(token.text)
