"""Enters the workers' reports into a run's record, and keeps count of who did what."""

import itertools
from dataclasses import replace

from lineo.cluster import notes
from lineo.cluster.messages import Report
from lineo.engine.monitor import Monitor
from lineo.engine.trace import Trace
from lineo.engine.workspace import Workspace
from lineo.record import Worker
from lineo.udf.log import MOST_ENTRIES


class Roll:
    def __init__(self, workspace: Workspace, trace: Trace, monitor: Monitor) -> None:
        self._workspace, self._trace, self._monitor = workspace, trace, monitor
        self.heard: dict[str, int] = {}  # how many notes, by replica
        self._workers: dict[str, Worker] = {}  # by address
        self._logged = itertools.count()

    def workers(self) -> list[Worker]:
        return sorted(self._workers.values(), key=lambda worker: worker.name)

    def enter(self, report: Report, now: float, computed: bool) -> None:
        """Raises its error. It counts as written `now`, so the machines' clocks need not agree."""
        heard = self.heard.get(report.replica, 0)
        new = report.notes[heard - report.first :]
        self.heard[report.replica] = heard + len(new)
        if computed or report.error:
            self._count(report, computed)
        for note in new:
            notes.enter(note, self._workspace, self._trace, now - report.clock)
            for level, message in note.logs:
                self._log(level, message)
        if report.error:
            raise report.error

    def _count(self, report: Report, computed: bool) -> None:
        worker = self._workers.get(report.worker.address, report.worker)
        nodes = {node for note in report.notes for node in (*note.traced.work, *note.traced.fused) if node}
        self._workers[worker.address] = replace(
            worker,
            pieces=(worker.pieces or 0) + computed,
            cpu_seconds=round((worker.cpu_seconds or 0) + report.cpu_seconds, 6),
            nodes=tuple(sorted(nodes.union(worker.nodes))),
        )

    def _log(self, level: str, message: str) -> None:
        if (count := next(self._logged)) < MOST_ENTRIES:
            self._monitor.log(level, message)
        elif count == MOST_ENTRIES:
            self._monitor.log("warning", f"The workers have logged {count:,} entries. The rest is left out.")
