"""The programs that may ask for tokens: two public ones, and those with a secret."""

import hmac
import secrets
from dataclasses import dataclass

from authlib.oauth2.rfc6749 import ClientMixin
from authlib.oauth2.rfc8628 import DEVICE_CODE_GRANT_TYPE
from sqlalchemy import Engine, delete, insert, select
from sqlalchemy.exc import IntegrityError

from lineo.auth.accounts import check_name, digest, no_user
from lineo.store.tables import clients, users
from lineo_processes.errors import OpenEOError

DEVICE, BROWSER = "lineo-device", "lineo-browser"
SCOPES = ("openid", "profile", "offline_access")


@dataclass(frozen=True)
class Client(ClientMixin):
    id: str
    grant_types: tuple[str, ...]
    redirect_urls: tuple[str, ...] = ()
    owner: str | None = None  # whom a client with a secret acts as
    sha256: str | None = None  # of that secret

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> None:
        return None

    def get_allowed_scope(self, scope: str | None) -> str:
        """Others are dropped and not refused, since they are meant for other back-ends."""
        return " ".join(each for each in SCOPES if each in (scope or "").split())

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        """The JavaScript client drops a last slash."""
        return redirect_uri in self.redirect_urls or redirect_uri + "/" in self.redirect_urls

    def check_client_secret(self, client_secret: str) -> bool:
        return hmac.compare_digest(self.sha256 or "", digest(client_secret))

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return (method == "none") == (self.sha256 is None)

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code" and self.check_grant_type("authorization_code")

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in self.grant_types


@dataclass(frozen=True)
class Clients:
    database: Engine
    redirect_urls: tuple[str, ...] = ()

    def public(self) -> list[Client]:
        device = Client(DEVICE, (DEVICE_CODE_GRANT_TYPE, "refresh_token"))
        browser = Client(BROWSER, ("authorization_code", "refresh_token"), self.redirect_urls)
        return [device, browser] if self.redirect_urls else [device]

    def find(self, client_id: str) -> Client | None:
        for client in self.public():
            if client.id == client_id:
                return client
        query = select(clients).join(users).where(clients.c.id == client_id, ~users.c.disabled)
        with self.database.connect() as connection:
            row = connection.execute(query).first()
        return Client(grant_types=("client_credentials",), **row._mapping) if row else None

    def add(self, client_id: str, owner: str) -> str:
        """Its secret, which cannot be had again."""
        check_name(client_id, "A client's id")
        with self.database.connect() as connection:
            taken = connection.scalars(select(clients.c.id)).all()
        if client_id in (DEVICE, BROWSER, *taken):
            raise OpenEOError("CredentialsInvalid", f"There is already a client '{client_id}'.")
        secret = secrets.token_hex(32)
        try:
            with self.database.begin() as connection:
                connection.execute(insert(clients).values(id=client_id, owner=owner, sha256=digest(secret)))
        except IntegrityError:
            raise no_user(owner) from None
        return secret

    def remove(self, client_id: str) -> None:
        """Its tokens go with it."""
        with self.database.begin() as connection:
            if not connection.execute(delete(clients).filter_by(id=client_id)).rowcount:
                raise OpenEOError("CredentialsInvalid", f"There is no client '{client_id}' with a secret.")
