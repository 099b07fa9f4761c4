"""Accounts, their passwords and their tokens."""

import hashlib
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import Engine, delete, insert, select, update
from sqlalchemy.exc import IntegrityError
from werkzeug.security import check_password_hash, generate_password_hash

from lineo.auth.guesses import Guesses
from lineo.store.tables import ADMIN, tokens, users, vouchers
from lineo_processes.errors import OpenEOError

GUEST = "oidc~"  # starts the name of everyone from an outside provider, and of nobody else
_TOKEN_SECONDS = 30 * 86400  # clients cannot renew a Basic token, so it must outlive a long job
_LOCKED = "!"  # the hash of no password
# For one name, in the window of `Guesses`. The second is higher, so that one address cannot lock a user out.
_WRONG_FROM_ONE_ADDRESS, _WRONG_FROM_ALL = 10, 50


@dataclass(frozen=True)
class Accounts:
    database: Engine
    _guesses: Guesses = field(default_factory=lambda: Guesses("wrong passwords"))

    def add(self, name: str, password: str, allow_udf: bool = False) -> None:
        check_name(name, "A user name")
        row = {"name": name, "password_hash": _hashed(name, password), "allow_udf": allow_udf}
        try:
            with self.database.begin() as connection:
                connection.execute(insert(users).values(row))
        except IntegrityError:
            raise OpenEOError("CredentialsInvalid", f"There is already a user '{name}'.") from None

    def ensure_owner(self, name: str) -> None:
        """Let this name own jobs and processes. If it is new, no password logs in as it."""
        with suppress(IntegrityError), self.database.begin() as connection:
            connection.execute(insert(users).values(name=name, password_hash=_LOCKED))

    def ensure_admin(self, password: str | None) -> str | None:
        """Give `admin` this password. With none, and no `admin` yet, make one up and return it."""
        known = self._password_hash(ADMIN)
        if known is None:
            generated = None if password else secrets.token_urlsafe(12)
            self.add(ADMIN, password or str(generated))
            return generated
        if password and not check_password_hash(known, password):
            self.change_password(ADMIN, password)
        return None

    def change_password(self, name: str, password: str) -> None:
        """This ends all of the user's logins."""
        change = update(users).filter_by(name=name).values(password_hash=_hashed(name, password))
        with self.database.begin() as connection:
            if not connection.execute(change).rowcount:
                raise OpenEOError("CredentialsInvalid", f"There is no user '{name}'.")
            for table in tokens, vouchers:
                connection.execute(delete(table).filter_by(owner=name))

    def check_password(self, name: str, password: str, address: str) -> None:
        def is_right() -> bool:
            known = self._password_hash(name)
            # A name without a password is checked against some hash too, so the delay does not give it away.
            usable = known not in (None, _LOCKED)
            hashed = known if usable else self._password_hash(ADMIN)
            return check_password_hash(hashed or "", password) and usable

        most = {(digest(name), address): _WRONG_FROM_ONE_ADDRESS, (digest(name),): _WRONG_FROM_ALL}
        if not self._guesses.make(is_right, most):
            raise OpenEOError("CredentialsInvalid", "The user name or password is wrong.")

    def log_in(self, name: str, password: str, address: str = "") -> str:
        """A new token."""
        self.check_password(name, password, address)
        self.admit(token := new_token(), name, _TOKEN_SECONDS)
        return token

    def admit(self, token: str, owner: str, seconds: int, client: str | None = None) -> None:
        """Let this token in. It ends early if `client`, one with a secret, is removed."""
        now = time.time()
        row = {"sha256": digest(token), "owner": owner, "client": client, "expires": now + seconds}
        with self.database.begin() as connection:
            connection.execute(delete(tokens).where(tokens.c.expires < now))
            connection.execute(insert(tokens).values(row))

    def owner(self, token: str) -> str:
        query = select(tokens.c.owner).where(tokens.c.sha256 == digest(token), tokens.c.expires > time.time())
        with self.database.connect() as connection:
            if name := connection.scalar(query):
                return name
        raise OpenEOError("TokenInvalid", "The token is not valid, or has expired. Log in again.")

    def _password_hash(self, name: str) -> str | None:
        with self.database.connect() as connection:
            return connection.scalar(select(users.c.password_hash).where(users.c.name == name))


def check_name(name: str, what: str) -> None:
    if not re.fullmatch(r"[\w\-.~]{1,64}", name, re.ASCII):
        raise OpenEOError("CredentialsInvalid", f"{what} takes up to 64 letters, digits and the signs _-.~")


def _hashed(name: str, password: str) -> str:
    if name.lower().startswith(GUEST):
        raise OpenEOError("CredentialsInvalid", f"Names that start with {GUEST} are for outside providers.")
    if not password:
        raise OpenEOError("CredentialsInvalid", "The password is empty.")
    return generate_password_hash(password)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def digest(token: str) -> str:
    """Only this is stored, so a copy of the database lets nobody in."""
    return hashlib.sha256(token.encode()).hexdigest()
