"""The processes that users have stored."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Engine, bindparam, delete, select

from lineo.store.database import read, upsert
from lineo.store.tables import processes
from lineo_processes.errors import OpenEOError

_LONGEST_ID = 200  # PostgreSQL cannot index any length
_NAMED = (processes.c.owner == bindparam("user")) & (processes.c.id == bindparam("name"))
_GET = select(processes.c.process).where(_NAMED)  # built once: a run asks for each process that it calls


@dataclass(frozen=True)
class StoredProcesses:
    """Those of one user."""

    database: Engine
    owner: str

    def all(self) -> list[dict[str, Any]]:
        query = select(processes.c.process).where(processes.c.owner == self.owner).order_by(processes.c.id)
        with self.database.connect() as connection:
            return list(connection.scalars(query))

    def get(self, process_id: str) -> dict[str, Any] | None:
        return next((row.process for row in read(self.database, _GET, **self._named(process_id))), None)

    def put(self, process: dict[str, Any]) -> None:
        if len(process["id"]) > _LONGEST_ID:
            raise OpenEOError("ProcessInvalid", f"A process's id takes up to {_LONGEST_ID} characters.")
        with self.database.begin() as connection:
            new = upsert(connection, processes).values(owner=self.owner, id=process["id"], process=process)
            replaced = {"process": new.excluded.process}
            connection.execute(new.on_conflict_do_update(index_elements=["owner", "id"], set_=replaced))

    def delete(self, process_id: str) -> bool:
        """False if there was none."""
        with self.database.begin() as connection:
            return bool(connection.execute(delete(processes).where(_NAMED), self._named(process_id)).rowcount)

    def _named(self, process_id: str) -> dict[str, str]:
        return {"user": self.owner, "name": process_id}
