"""Authlib's grants, joined to Lineo's vouchers."""

from typing import Any

from authlib.oauth2 import rfc6749, rfc7636, rfc8628
from authlib.oauth2.rfc6749 import InvalidGrantError, OAuth2Request, UnauthorizedClientError

from lineo.auth.clients import Client
from lineo.auth.vouchers import AUTHORIZATION_CODE, DEVICE_CODE, REFRESH_TOKEN, SECONDS, Voucher


class Pkce(rfc7636.CodeChallenge):
    """Always required, and never with the method `plain`."""

    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012

    def is_code_challenge_required(self, request: OAuth2Request) -> bool:
        return True


class _Public:
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]  # noqa: RUF012
    server: Any

    def authenticate_user(self, voucher: Voucher) -> str | None:
        return voucher.owner

    def _valid(self, kind: str, secret: str) -> Voucher | None:
        voucher = self.server.vouchers.find(kind, secret)
        return voucher if voucher and not voucher.is_expired() else None

    def _spend(self, voucher: Voucher) -> None:
        if not self.server.vouchers.spend(voucher):
            raise InvalidGrantError("The code has been used.")


class DeviceAuthorization(rfc8628.DeviceAuthorizationEndpoint):
    """One for each request."""

    CLIENT_AUTH_METHODS = ["none"]  # noqa: RUF012
    EXPIRES_IN, INTERVAL = SECONDS[DEVICE_CODE], 2
    server: Any

    def authenticate_client(self, request: OAuth2Request) -> Client:
        client = super().authenticate_client(request)
        if not client.check_grant_type(rfc8628.DEVICE_CODE_GRANT_TYPE):
            raise UnauthorizedClientError()
        self.request = request
        Pkce().validate_code_challenge(self, "")  # type: ignore[arg-type]
        return client

    def get_verification_uri(self) -> str:
        return self.server.device_page()

    def save_device_credential(self, client_id: str, scope: str | None, data: dict[str, Any]) -> None:
        fields = {
            "client": client_id,
            "scope": scope,
            "code_challenge": self.request.payload.data["code_challenge"],
        }
        self.server.vouchers.add(DEVICE_CODE, data["device_code"], data["user_code"], **fields)


class DeviceCode(_Public, rfc8628.DeviceCodeGrant):
    def query_device_credential(self, device_code: str) -> Voucher | None:
        return self.server.vouchers.find(DEVICE_CODE, device_code)

    def validate_device_credential(self, credential: Voucher) -> str:
        self.request.authorization_code = credential  # where Authlib's PKCE and id tokens look for it
        Pkce().validate_code_verifier(self, None)
        return super().validate_device_credential(credential)

    def query_user_grant(self, user_code: str | None) -> tuple[str, bool] | None:
        owner = self.request.authorization_code.owner
        return None if user_code else (owner, owner is not None)

    def should_slow_down(self, credential: Voucher) -> bool:
        return False  # a poll costs one lookup, as any request does

    def delete_device_credential(self, credential: Voucher) -> None:
        self._spend(credential)


class AuthorizationCode(_Public, rfc6749.AuthorizationCodeGrant):
    def save_authorization_code(self, code: str, request: OAuth2Request) -> None:
        asked = {name: request.payload.data.get(name) for name in ("code_challenge", "redirect_uri", "nonce")}
        fields = {"client": request.client.id, "owner": request.user, "scope": request.scope}
        self.server.vouchers.add(AUTHORIZATION_CODE, code, **fields, **asked)

    def query_authorization_code(self, code: str, client: Client) -> Voucher | None:
        voucher = self._valid(AUTHORIZATION_CODE, code)
        return voucher if voucher and voucher.check_client(client) else None

    def delete_authorization_code(self, authorization_code: Voucher) -> None:
        self._spend(authorization_code)


class RefreshToken(_Public, rfc6749.RefreshTokenGrant):
    def authenticate_refresh_token(self, refresh_token: str) -> Voucher | None:
        return self._valid(REFRESH_TOKEN, refresh_token)

    def revoke_old_credential(self, refresh_token: Voucher) -> None:
        """It is not replaced: the Python client renews with its first one, whatever it is sent."""
        if not self.server.vouchers.prolong(refresh_token):
            raise InvalidGrantError()


class ClientCredentials(rfc6749.ClientCredentialsGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = ["client_secret_basic", "client_secret_post"]  # noqa: RUF012
