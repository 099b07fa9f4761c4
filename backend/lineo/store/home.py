"""What lies where in the home folder."""

import fcntl
import hashlib
import os
import secrets
from pathlib import Path
from sqlite3 import Connection

import sqlalchemy
from alembic import command
from alembic.config import Config
from sqlalchemy.exc import DatabaseError

from lineo.record import as_json


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.checksum_cache = self.path / "checksums.db"
        self.index = self.path / "index"
        url = sqlalchemy.URL.create("sqlite", database=str(self.path / "lineo.db"))
        self.database = sqlalchemy.create_engine(
            url, connect_args={"timeout": 30}, max_overflow=-1, json_serializer=as_json
        )
        sqlalchemy.event.listen(self.database, "connect", _configure)

    def prepare(self) -> "Home":
        """Create what is missing, and bring the database up to date."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for private in "lineo.db", "signing.key":
            (self.path / private).touch(mode=0o600)
        if not self.signing_key():
            (self.path / "signing.key").write_text(secrets.token_hex(32))
        try:
            self._migrate()
        except DatabaseError as error:
            raise OSError(f"The database in '{self.path}' cannot be used: {error.orig}.") from error
        return self

    def reserve(self) -> "Home":
        """For this process's server, until it ends. A second one would run its jobs on other data."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self.path / "server.lock", os.O_WRONLY | os.O_CREAT, 0o600)
        try:  # not flock, which forked children would hold for a moment after a crash
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            raise OSError(
                f"Another server is using '{self.path}'. Stop it, or give another --home."
            ) from None
        return self

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "lineo.store:migrations")
        with self.database.begin() as connection:
            # The SQLite driver would commit each CREATE by itself, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

    def signing_key(self) -> str:
        return (self.path / "signing.key").read_text()

    def uploads(self, user: str) -> Path:
        """Not by name: that may be `..`, or differ from another in nothing but case."""
        return self.path / "files" / hashlib.sha256(user.encode()).hexdigest()[:32]

    def job_folder(self, job_id: str) -> Path:
        return self.path / "results" / job_id

    def results(self, job_id: str, attempt: int) -> Path:
        return self.job_folder(job_id) / str(attempt)


def _configure(connection: Connection, _: object) -> None:
    for pragma in "journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON":
        connection.execute(f"PRAGMA {pragma}")
