"""One run: a process in, data files and a record out."""

import operator
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lineo import formats, parallel
from lineo.catalog.folders import Catalog
from lineo.engine.compute import Elsewhere, compute, compute_all
from lineo.engine.confined import workspace_for
from lineo.engine.evaluate import Evaluator
from lineo.engine.fingerprint import fingerprint
from lineo.engine.inputs import inputs
from lineo.engine.library import Library
from lineo.engine.monitor import Canceled, Monitor
from lineo.engine.sizes import check_saved
from lineo.engine.trace import Trace, blame
from lineo.engine.tuning import Tuning
from lineo.engine.usage import Meter
from lineo.engine.workspace import Save
from lineo.formats.pieces import on_threads
from lineo.graph.calls import USER
from lineo.graph.check import faults
from lineo.graph.model import Graph
from lineo.graph.parse import own_signature, parse
from lineo.graph.twins import twins
from lineo.record import Input, Output, Run, Usage, Worker, Written
from lineo.sources.access import Access
from lineo.sources.files import sha256, unreadable
from lineo.sources.reading import Reading
from lineo_processes.cubes.cube import Cube
from lineo_processes.errors import OpenEOError
from lineo_processes.families import PROCESSES


@dataclass(frozen=True)
class Order:
    """What to run, for whom, and where."""

    id: str
    user: str
    process: Any
    catalog: Catalog
    folder: Path  # for the results
    checksum_cache: Path
    parameters: dict[str, Any] = field(default_factory=dict)
    default_format: str | None = None  # for a graph with no save_result; None chooses one that suits
    access: Access = field(default_factory=Access)  # besides the catalog's data folders
    tuning: Tuning = field(default_factory=Tuning)
    seed: str | None = None  # of an earlier run, to draw its random numbers again
    scheduler: str | None = None  # the address of a dask cluster, for the blocks of a large run
    worker: Worker | None = None  # the dask worker that this whole run is a task on
    synchronous: bool = False  # somebody waits for the results, so they must be smaller


def execute(order: Order, monitor: Monitor, kind: "type[_Execution] | None" = None) -> Run:
    """A fault or a stop ends up in the record, and leaves no data file."""
    order.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=order.folder) as scratch,
        Reading(order.tuning.direct_decoding, order.access.including(*order.catalog.data)) as reading,
    ):
        reading.tiles.limit = order.tuning.cache_bytes
        return (kind or _Execution)(order, monitor, reading, Path(scratch)).run()


class _Execution:
    evaluator: Callable[..., Evaluator] = Evaluator
    elsewhere: Elsewhere | None = None

    def __init__(self, order: Order, monitor: Monitor, reading: Reading, scratch: Path) -> None:
        self.order, self.monitor, self.scratch = order, monitor, scratch
        self.trace = Trace()
        self.meter = Meter()
        self.workspace = workspace_for(order.process)(
            order.catalog, reading, monitor, self._compute_ahead, order.seed, scratch, order.tuning
        )
        self.library = Library(reading, monitor)
        self.graph = Graph((), "")
        self.twins: dict[str, str] = {}

    def run(self) -> Run:
        status, error, outputs, read, usage = "finished", None, [], None, None
        try:
            self._evaluate()
            outputs = self._save_all()
            usage = self._usage(outputs)  # first, as the inputs' checksums are not the run's work
            read = self._inputs()
            for each in read:
                if each.sha256 is None and isinstance(each.path, Path):
                    raise blame(unreadable(each.path, "it changed while the job ran"), each.nodes[0])
            outputs = [self._publish(output) for output in outputs]
        except Canceled:
            status, outputs = "canceled", []
        except Exception as fault:
            status, error, outputs = "error", blame(fault, None), []
        if read is None:
            usage, read = self._usage([]), self._inputs()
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

    def _evaluate(self) -> None:
        try:
            self.graph = parse(self.order.process, self.library.find)
        except OpenEOError:
            self.graph = parse(self.order.process)  # the record lists the submitted nodes all the same
            raise
        self.monitor.resolved(self.library.found)
        for fault in faults(self.graph):
            raise fault
        for name in sorted(self.library.found.get(USER, {}).keys() & PROCESSES.keys()):
            self.monitor.log("warning", f"Your stored process '{name}' is used, and not the predefined one.")
        if self.order.tuning.merge_twins:
            self.twins = twins(self.graph)
        signature = own_signature(self.order.process, self.graph)
        signature.check_known(self.order.parameters)
        for name, value in self.order.parameters.items():
            signature.check_value(name, value)
        parameters = signature.defaults | self.order.parameters
        for fault in self.workspace.udfs.faults(self.graph, parameters):
            raise fault
        evaluator = self.evaluator(self.workspace, self.trace, self.monitor, self.twins)
        result = evaluator.graph(self.graph, parameters)
        self.trace.add_work({node: [seconds, 0] for node, seconds in self.workspace.udfs.seconds.items()})
        if not self.workspace.saves:
            with self.trace.at(self.graph.result):
                self.workspace.save(result, self.order.default_format or formats.suitable(result).name, {})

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

    def _inputs(self) -> list[Input]:
        return inputs(self.workspace.touched, self.workspace.reading, self.order.checksum_cache)

    def _compute_ahead(self, cube: Cube) -> np.ndarray:
        """What the node then does with the values is work on the data too."""
        monitor = Monitor(stop=self.monitor.stop)
        values = compute(cube, self.trace, monitor, self.order.tuning, self.scratch, self.elsewhere)
        self.trace.resume(unless=self.workspace.udfs.nodes)  # a UDF is timed by its session
        return values


def _checksums(data: Any, values: np.ndarray | None, files: list[Written], threads: int) -> list[Any]:
    """The fingerprint, and then each file's SHA-256. Each is one thread's work, so they run side by side."""
    tasks: list[Callable[[], str | None]] = [lambda: None if values is None else fingerprint(data, values)]
    tasks += [partial(sha256, file.path) for file in files]
    worth_threads = values is not None and values.nbytes > 2**20 * len(files)
    return parallel.each(operator.call, tasks, threads if worth_threads else 1)
