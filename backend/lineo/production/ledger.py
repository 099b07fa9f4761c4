"""How each of a product's tasks stands, as its folder tells."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lineo.production import stac
from lineo.production.folder import Folder
from lineo.production.plan import Plan, Task
from lineo.provenance.recorded import read
from lineo.replay.verify import changed_inputs
from lineo_processes.errors import OpenEOError

STATUSES = ("finished", "failed", "pending")


class Ledger:
    def __init__(self, plan: Plan, folder: Folder) -> None:
        self.plan, self.folder = plan, folder
        self.items: dict[str, dict[str, Any]] = {}  # of the finished tasks
        self.errors: dict[str, str] = {}

    def look(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            item = self.folder.finished_item(task.id)
            if item and self._is_current(task, item["properties"]):
                self.settle(task, None)
            else:
                self.items.pop(task.id, None)
                if error := self.folder.error(task.id):
                    self.errors[task.id] = error

    def settle(self, task: Task, error: str | None) -> None:
        item = None if error else self.folder.finished_item(task.id)
        error = error or (
            None if item else "Its files are not in the product's folder, which all hosts must share."
        )
        self.folder.set_error(task.id, error)
        self.errors.pop(task.id, None)
        if error:
            self.errors[task.id] = error
        elif item:
            self.items[task.id] = stac.abridged(item)

    def status(self, task: Task) -> str:
        return "finished" if task.id in self.items else "failed" if task.id in self.errors else "pending"

    def counts(self) -> dict[str, int]:
        counted = Counter(map(self.status, self.plan.tasks))
        return {status: counted[status] for status in STATUSES}

    def _is_current(self, task: Task, properties: dict[str, Any]) -> bool:
        if properties.get(stac.FINGERPRINT) != self.plan.fingerprint(task):
            return False
        return properties.get(stac.STATE) == task.state or self._has_same_inputs(task)

    def _has_same_inputs(self, task: Task) -> bool:
        """By their checksums, since a file that was only touched or copied is no reason to run again."""
        try:
            recorded = read(self.folder.record(task.id))
        except (OpenEOError, OSError):
            return False
        describers = set[Path | str]().union(*(group.describers for group in task.inputs))
        recorded.inputs[:] = [file for file in recorded.inputs if Path(file.location) not in describers]
        return not changed_inputs(recorded, self.plan.order.checksum_cache)
