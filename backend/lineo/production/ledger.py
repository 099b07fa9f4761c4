"""How each of a product's tasks stands, as its folder tells."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lineo.engine.trace import Trace
from lineo.production import STATUSES, stac
from lineo.production.folder import Folder
from lineo.production.plan import Plan, Task
from lineo.provenance.recorded import Recorded, read
from lineo.record import Step
from lineo.replay.order import moved
from lineo.replay.verify import changed_inputs, changed_remotes
from lineo_processes.cubes.instant import Instant
from lineo_processes.errors import OpenEOError


class Ledger:
    def __init__(self, plan: Plan, folder: Folder) -> None:
        self.plan, self.folder = plan, folder
        self.items: dict[str, dict[str, Any]] = {}  # of the finished tasks
        self.others: dict[str, dict[str, Any]] = {}  # and of those that this plan has no say in
        self.errors: dict[str, str] = {}
        self._same: set[tuple] = set()  # remote files that are as a task has read them
        self._work: dict[str, tuple[float, str | None]] = {}

    def look(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            item = self.folder.finished_item(task.id)
            if item and self._is_current(task, item["properties"]):
                self._finish(task, item)
            elif error := self.folder.error(task.id):
                self.errors[task.id] = error

    def look_beyond(self) -> list[str]:
        """For the tasks of runs for other dates or another area. It gives those that were made otherwise."""
        plan, foreign = self.plan, []
        tiles, (low, high) = set(map(plan.product.grid.name, plan.area.tiles)), plan.when.limits
        for task in sorted(self.folder.tasks() - plan.by_id.keys()):
            if not (item := self.folder.finished_item(task)):
                continue
            start, end = (
                Instant.parse(item["properties"][key]) for key in ("start_datetime", "end_datetime")
            )
            if item["properties"].get(stac.METHOD) != plan.method:
                foreign.append(task)
            elif task.rpartition("/")[0] not in tiles or (low and end < low) or (high and high <= start):
                self.others[task] = stac.abridged(item)
        return foreign

    def settle(self, task: Task, error: str | None) -> None:
        if not error and (item := self.folder.finished_item(task.id)):
            return self._finish(task, item)
        self.errors[task.id] = (
            error or "Its files are not in the product's folder, which all hosts must share."
        )
        self.folder.set_error(task.id, self.errors[task.id])

    def _finish(self, task: Task, item: dict[str, Any]) -> None:
        self.folder.set_error(task.id, None)
        self.errors.pop(task.id, None)
        self.items[task.id] = stac.abridged(item)
        for node, (seconds, fused_into) in item["properties"][stac.WORK].items():
            so_far = self._work.get(node, (0, None))
            self._work[node] = so_far[0] + seconds, so_far[1] or fused_into

    def steps(self) -> list[Step]:
        """The graph's nodes, with their work in all finished tasks."""
        return [
            replace(step, status="finished", seconds=work[0], fused_into=work[1])
            if (work := self._work.get(step.id))
            else step
            for step in Trace().steps(self.plan.graph, {}, None, complete=False)
        ]

    def status(self, task: Task) -> str:
        return "finished" if task.id in self.items else "failed" if task.id in self.errors else "pending"

    def counts(self) -> dict[str, int]:
        counted = Counter(map(self.status, self.plan.tasks))
        return {status: counted[status] for status in STATUSES}

    def _is_current(self, task: Task, properties: dict[str, Any]) -> bool:
        if properties.get(stac.FINGERPRINT) != self.plan.fingerprint(task):
            return False
        is_untouched = properties.get(stac.STATE) == task.state
        urls = {name: url for group in task.inputs for name, url in group.urls.items()}
        if is_untouched and not urls:
            return True
        try:
            recorded = read(self.folder.record(task.id))
        except (OpenEOError, OSError):
            return False
        return (is_untouched or self._has_same_files(task, recorded)) and self._has_same_remotes(
            urls, recorded
        )

    def _has_same_files(self, task: Task, recorded: Recorded) -> bool:
        """By their checksums, since a file that was only touched or copied is no reason to run again."""
        data, describers = self.plan.order.catalog.data, task.describers
        files = [
            file for file in recorded.inputs if moved(recorded, Path(file.location), data) not in describers
        ]
        return not changed_inputs(replace(recorded, inputs=files), self.plan.order.checksum_cache, data)

    def _has_same_remotes(self, urls: dict[str, str], recorded: Recorded) -> bool:
        """By what their servers state. Tasks share files, and each is asked about once."""
        files = {
            (*file[:3], file.attributes.get("etag")): file
            for file in recorded.inputs
            if file.location in urls
        }
        asked = [
            file._replace(location=urls[file.location])
            for key, file in files.items()
            if key not in self._same
        ]
        if asked and changed_remotes(replace(recorded, inputs=asked), self.plan.order.access)[0]:
            return False
        self._same.update(files)
        return True
