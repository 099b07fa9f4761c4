"""Accounts, their passwords and their tokens."""

import hashlib
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Engine, delete, insert, select, update
from sqlalchemy.exc import IntegrityError
from werkzeug.security import check_password_hash, generate_password_hash

from lineo.store.tables import ADMIN, tokens, users
from lineo_processes.errors import OpenEOError

_TOKEN_SECONDS = 30 * 86400  # clients cannot renew a Basic token, so it must outlive a long job
_LOCKED = "!"  # the hash of no password


@dataclass(frozen=True)
class Accounts:
    database: Engine

    def add(self, name: str, password: str, allow_udf: bool = False) -> None:
        if not re.fullmatch(r"[\w\-.~]{1,64}", name, re.ASCII):
            raise OpenEOError(
                "CredentialsInvalid", "A user name takes up to 64 letters, digits and the signs _-.~"
            )
        if not password:
            raise OpenEOError("CredentialsInvalid", "The password is empty.")
        try:
            with self.database.begin() as connection:
                connection.execute(
                    insert(users).values(
                        name=name, password_hash=generate_password_hash(password), allow_udf=allow_udf
                    )
                )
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
            with self.database.begin() as connection:
                changed = update(users).where(users.c.name == ADMIN)
                connection.execute(changed.values(password_hash=generate_password_hash(password)))
                connection.execute(delete(tokens).where(tokens.c.owner == ADMIN))
        return None

    def log_in(self, name: str, password: str) -> str:
        """A new token."""
        known = self._password_hash(name)
        # An unknown name is checked against some hash too, so that the delay does not give it away.
        if not check_password_hash(known or self._password_hash(ADMIN) or "", password) or known is None:
            raise OpenEOError("CredentialsInvalid", "The user name or password is wrong.")
        token, now = secrets.token_urlsafe(32), time.time()
        with self.database.begin() as connection:
            connection.execute(delete(tokens).where(tokens.c.expires < now))
            connection.execute(
                insert(tokens).values(sha256=_digest(token), owner=name, expires=now + _TOKEN_SECONDS)
            )
        return token

    def owner(self, token: str) -> str:
        query = select(tokens.c.owner).where(
            tokens.c.sha256 == _digest(token), tokens.c.expires > time.time()
        )
        with self.database.connect() as connection:
            if name := connection.scalar(query):
                return name
        raise OpenEOError("TokenInvalid", "The token is not valid, or has expired. Log in again.")

    def _password_hash(self, name: str) -> str | None:
        with self.database.connect() as connection:
            return connection.scalar(select(users.c.password_hash).where(users.c.name == name))


def _digest(token: str) -> str:
    """Only this is stored, so a copy of the database lets nobody in."""
    return hashlib.sha256(token.encode()).hexdigest()
