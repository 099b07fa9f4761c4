"""The format of a home. Its version is the revision of its database, and one migration leads to the next."""

import sqlite3
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from lineo.store.database import is_shared
from lineo.store.disk import flush

MIGRATIONS = "lineo.store:migrations"


def migrate(connection: Connection, home: Path) -> None:
    """In the caller's transaction, so it happens wholly or not at all."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", MIGRATIONS)
    known = [each.revision for each in ScriptDirectory.from_config(config).walk_revisions()]  # newest first
    found = MigrationContext.configure(connection).get_current_revision()
    if found == known[0]:
        return
    if found and found not in known:
        raise OSError(
            f"The home '{home}' has format {found}, and this Lineo knows them only up to {known[0]}. "
            "Upgrade Lineo."
        )
    if found and is_shared(connection):
        _copy_tables(connection, f"lineo_format_{found}")
    elif found:
        _copy_file(str(connection.engine.url.database), home / f"lineo-format-{found}.db")
    command.upgrade(config, "head")


def _copy_file(database: str, backup: Path) -> None:
    backup.touch(mode=0o600)
    # On a connection of its own: one that holds the write lock cannot be copied from.
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(backup)) as target:
        source.backup(target)
    flush(backup, backup.parent)


def _copy_tables(connection: Connection, schema: str) -> None:
    """Inside the database, since this host may have no pg_dump."""
    connection.exec_driver_sql(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
    connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
    for table in map(connection.dialect.identifier_preparer.quote, inspect(connection).get_table_names()):
        connection.exec_driver_sql(f"CREATE TABLE {schema}.{table} AS TABLE {table}")
