"""The processes that users have stored."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Engine, delete, insert, select

from lineo.store.tables import processes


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
        with self.database.connect() as connection:
            return connection.scalar(select(processes.c.process).where(self._is(process_id)))

    def put(self, process: dict[str, Any]) -> None:
        with self.database.begin() as connection:
            connection.execute(delete(processes).where(self._is(process["id"])))
            connection.execute(insert(processes).values(owner=self.owner, id=process["id"], process=process))

    def delete(self, process_id: str) -> bool:
        """False if there was none."""
        with self.database.begin() as connection:
            return bool(connection.execute(delete(processes).where(self._is(process_id))).rowcount)

    def _is(self, process_id: str) -> ColumnElement[bool]:
        return (processes.c.owner == self.owner) & (processes.c.id == process_id)
