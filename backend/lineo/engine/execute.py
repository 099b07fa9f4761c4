"""One run: a process in, data files and a record out."""

import operator
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lineo import parallel
from lineo.engine.compute import compute_all
from lineo.engine.fingerprint import fingerprint
from lineo.engine.lazy_run import LazyRun
from lineo.engine.monitor import Canceled, Monitor
from lineo.engine.order import Order
from lineo.engine.sizes import check_saved
from lineo.engine.trace import blame
from lineo.engine.usage import Meter
from lineo.engine.workspace import NO_HOOKS, Hooks, Save
from lineo.formats.pieces import on_threads
from lineo.record import Input, Output, Run, Usage, Written
from lineo.sources.files import sha256, unreadable
from lineo.sources.reading import Reading
from lineo_processes.cubes.cube import Cube
from lineo_processes.errors import OpenEOError


class Execution(LazyRun):
    """Goes on from the lazy results to their files and the record."""

    def __init__(
        self, order: Order, monitor: Monitor, reading: Reading, scratch: Path, hooks: Hooks = NO_HOOKS
    ) -> None:
        self.meter = Meter()
        super().__init__(order, monitor, reading, scratch, hooks)

    def run(self) -> Run:
        status, error, outputs, read, usage = "finished", None, [], None, None
        try:
            self.evaluate()
            outputs = self._save_all()
            usage = self._usage(outputs)  # first, as the inputs' checksums are not the run's work
            read = self.inputs()
            for each in read:
                if each.sha256 is None and isinstance(each.path, Path):
                    raise blame(unreadable(each.path, "it changed while the job ran"), each.nodes[0])
            outputs = [self._publish(output) for output in outputs]
        except Canceled:
            status, outputs = "canceled", []
        except Exception as fault:
            status, error, outputs = "error", blame(fault, None), []
        if read is None:
            usage, read = self._usage([]), self.inputs()
        return self._record(status, error, read, outputs, usage)

    def _record(
        self,
        status: str,
        error: OpenEOError | None,
        read: list[Input],
        outputs: list[Output],
        usage: Usage | None,
    ) -> Run:
        order, workspace = self.order, self.workspace
        steps = self.trace.steps(self.graph, self.twins, error, complete=status == "finished")
        narrowed = {node: each.summary() for node, each in workspace.touched.items() if each.files}
        times = [time for touched in workspace.touched.values() for time in touched.times]
        return Run(
            id=order.id,
            user=order.user,
            process=order.process,
            parameters=order.parameters,
            status=status,
            start=self.trace.started,
            end=self.trace.now(),
            steps=[replace(step, narrowed_to=narrowed.get(step.id)) for step in steps],
            error=error,
            inputs=read,
            outputs=outputs,
            period=(min(times).gregorian(), max(times).gregorian()) if times else None,
            stored_processes=self.library.found,
            data=order.catalog.data,
            default_format=order.default_format,
            sources=workspace.sources_read(),
            udfs=workspace.udfs.used(),
            usage=usage,
            seed=workspace.seed,
            workers=[order.worker] if order.worker else [],
        )

    def _usage(self, outputs: list[Output]) -> Usage:
        return self.meter.usage(self.workspace.reading.web.fetched, sum(output.size for output in outputs))

    def _save_all(self) -> list[Output]:
        saves = self.workspace.saves
        check_saved(saves, self.order.synchronous)
        cubes = [save.data for save in saves if isinstance(save.data, Cube)]
        monitor = self.monitor.part(0, 1, 0.9)  # the rest is for writing
        results = compute_all(cubes, self.trace, monitor, self.order.tuning, self.scratch, self.elsewhere)
        outputs = [output for save in saves for output in self._save(save, results)]
        for node, touched in self.workspace.touched.items():
            if touched.files:
                self.monitor.log("info", f"Node '{node}' read {touched}.")
        return outputs

    def _save(self, save: Save, results: Iterator[np.ndarray]) -> list[Output]:
        with self.trace.at(save.node):
            values = next(results) if isinstance(save.data, Cube) else None
        self.monitor.check()
        with self.trace.at(save.node, working=True), on_threads(self.order.tuning.writing_threads):
            files = save.format.write(save.data, values, self.scratch / save.stem, save.options)
            crc, *sums = _checksums(save.data, values, files, self.order.tuning.threads)
            return [
                Output(file, save.format.media_type, file.path.stat().st_size, digest, save.node, crc)
                for file, digest in zip(files, sums, strict=True)
            ]

    def _publish(self, output: Output) -> Output:
        path = output.file.path.replace(self.order.folder / output.file.path.name)
        return replace(output, file=replace(output.file, path=path))


def execute(order: Order, monitor: Monitor, kind: type[Execution] = Execution) -> Run:
    """A fault or a stop ends up in the record, and leaves no data file."""
    order.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=order.folder) as scratch,
        order.reading() as reading,
    ):
        return kind(order, monitor, reading, Path(scratch)).run()


def _checksums(data: Any, values: np.ndarray | None, files: list[Written], threads: int) -> list[Any]:
    """The fingerprint, and then each file's SHA-256. Each is one thread's work, so they run side by side."""
    tasks: list[Callable[[], str | None]] = [lambda: None if values is None else fingerprint(data, values)]
    tasks += [partial(sha256, file.path) for file in files]
    worth_threads = values is not None and values.nbytes > 2**20 * len(files)
    return parallel.each(operator.call, tasks, threads if worth_threads else 1)
