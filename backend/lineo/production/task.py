"""The one function that runs a task, wherever that happens."""

import uuid
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lineo.engine.confinement import BEYOND, MEMBER, Confinement
from lineo.engine.execute import execute
from lineo.engine.monitor import Canceled, Monitor
from lineo.engine.order import Order
from lineo.production import extents, stac
from lineo.production.folder import RECORD_ENDING, Folder, replace_text
from lineo.production.plan import Plan, Task
from lineo.provenance.document import document
from lineo.record import Run, as_json
from lineo_processes.limits import GRID_SIDE


@dataclass(frozen=True)
class Assignment:
    """All that a task needs of the plan, small enough to be sent."""

    task: str
    folder: Folder
    confinement: Confinement
    parameters: dict[str, Any]
    footprint: dict[str, Any]
    method: str
    fingerprint: str
    state: str  # of its input files
    foreseen: frozenset[Path | str]  # those files, and the ones that describe them

    @classmethod
    def of(cls, task: Task, plan: Plan, folder: Folder) -> "Assignment":
        confinement, parameters = plan.confinement(task), plan.order.parameters
        if plan.when.has_parameter:
            parameters = parameters | {extents.DATES: list(confinement.interval)}
        foreseen = frozenset(task.files) | task.describers
        footprint = plan.area.footprints[task.tile].__geo_interface__
        return cls(
            task.id,
            folder,
            confinement,
            parameters,
            footprint,
            plan.method,
            plan.fingerprint(task),
            task.state,
            foreseen,
        )


def perform(assignment: Assignment, order: Order, monitor: Monitor) -> str | None:
    """The cause, if it fails. What the task had written before then stays."""
    task, folder = assignment.task, assignment.folder
    entries: dict[tuple[str, str], datetime] = {}

    def log(level: str, message: str) -> None:
        entries.setdefault((level, message), datetime.now(UTC))  # once, though the run may start over

    monitor = replace(monitor, log=log)
    monitor.log("info", "The task has started.")
    try:
        with folder.workshop(task) as workshop:
            record = _run(
                assignment, replace(order, folder=workshop, parameters=assignment.parameters), monitor
            )
            if record.status == "canceled":
                raise Canceled
            if record.error:
                replace_text(folder.log(task, RECORD_ENDING), as_json(document(record)))
                monitor.log("error", cause := f"{record.error} [{record.error.code}]")
                return cause
            _describe(assignment, record, workshop)
            folder.publish(task, workshop)
        monitor.log("info", f"Finished in {(record.end - record.start).total_seconds():.2f} s.")
        return None
    finally:
        lines = (
            f"{time:%FT%TZ} {level} {text}" for (level, text), time in entries.items() if level != "debug"
        )
        folder.note(task, "\n".join(lines))


def _run(assignment: Assignment, order: Order, monitor: Monitor) -> Run:
    """The plan knows the halo of a typical pixel. Where that is too little, the run says so at once."""
    confinement = assignment.confinement
    while True:
        process = order.process | {MEMBER: confinement.model_dump(mode="json", exclude_defaults=True)}
        record = execute(replace(order, id=f"r-{uuid.uuid4().hex}", process=process), monitor)
        if not (record.error and record.error.code == BEYOND):
            return record
        frame = confinement.frames[node := record.error.node or ""]
        wider = frame.model_copy(update={"margin": min(max(2 * frame.margin, 16), GRID_SIDE.value)})
        confinement = confinement.model_copy(update={"frames": confinement.frames | {node: wider}})


def _describe(assignment: Assignment, record: Run, workshop: Path) -> None:
    folder, task = assignment.folder, assignment.task
    (written := workshop / folder.record(task).name).write_text(as_json(document(record)))
    is_foreseen = all(
        each.path in assignment.foreseen for each in record.inputs if isinstance(each.path, Path)
    )
    origin = {stac.FINGERPRINT: assignment.fingerprint, stac.STATE: assignment.state if is_foreseen else None}
    item = stac.item(record, written, task, folder, assignment.confinement.interval, assignment.footprint)
    item["properties"] |= origin | {stac.METHOD: assignment.method}
    (workshop / folder.item(task).name).write_text(as_json(item))
