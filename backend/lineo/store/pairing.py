"""A home and its PostgreSQL database hold the same random id, so that neither is used with a stranger.

A host that lacks the shared folder would otherwise finish jobs whose files nobody can reach.
"""

import uuid
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, insert, select

from lineo.store.disk import flush, write_private
from lineo.store.tables import homes

_ID = "database.id"
_OFFER = "database.id.new"  # until the database has it too, so that a first start may crash at any point


def is_paired(home: Path) -> bool:
    return (home / _ID).exists()


def check(connection: Connection, home: Path) -> None:
    """If both are new, they are paired: `confirm` must follow the commit."""
    stored = connection.scalar(select(homes.c.id))
    offered, own = _read(home / _OFFER), _read(home / _ID)  # in this order, as one may become the other
    if own and own != stored:
        raise OSError(f"The home '{home}' belongs to another database than the one in --database.")
    if stored and stored not in (offered, own):
        raise OSError(f"The database belongs to another home than '{home}'. Is the shared folder mounted?")
    if not stored:
        write_private(home / _OFFER, new := uuid.uuid4().hex)
        connection.execute(insert(homes).values(id=new))


def confirm(home: Path) -> None:
    with suppress(FileNotFoundError):
        (home / _OFFER).replace(home / _ID)
        flush(home)


def _read(path: Path) -> str | None:
    with suppress(FileNotFoundError):
        return path.read_text()
    return None
