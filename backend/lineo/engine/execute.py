"""One run: a process in, data files and a record out."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lineo import formats
from lineo.catalog.folders import Catalog
from lineo.engine.compute import compute, compute_all
from lineo.engine.evaluate import Evaluator
from lineo.engine.fingerprint import fingerprint
from lineo.engine.inputs import inputs
from lineo.engine.library import Library
from lineo.engine.monitor import Canceled, Monitor
from lineo.engine.trace import Trace, blame
from lineo.engine.tuning import Tuning
from lineo.engine.usage import Meter
from lineo.engine.workspace import Save, Workspace
from lineo.graph.calls import USER
from lineo.graph.check import faults
from lineo.graph.model import Graph
from lineo.graph.parse import own_signature, parse
from lineo.graph.twins import twins
from lineo.record import Input, Output, Run, Usage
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


def execute(order: Order, monitor: Monitor) -> Run:
    """A fault or a stop ends up in the record, and leaves no data file."""
    order.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=order.folder) as scratch,
        Reading(order.tuning.direct_decoding, order.access.including(*order.catalog.data)) as reading,
    ):
        reading.cache_bytes = order.tuning.cache_bytes
        return _Execution(order, monitor, reading, Path(scratch)).run()


class _Execution:
    evaluator: Callable[..., Evaluator] = Evaluator

    def __init__(self, order: Order, monitor: Monitor, reading: Reading, scratch: Path) -> None:
        self.order, self.monitor, self.scratch = order, monitor, scratch
        self.trace = Trace()
        self.meter = Meter()
        self.workspace = Workspace(order.catalog, reading, monitor, self._compute_ahead, order.seed)
        self.library = Library(reading, monitor)
        self.workspace.udfs.scratch = scratch
        self.graph = Graph((), "")
        self.twins: dict[str, str] = {}

    def run(self) -> Run:
        status, error, outputs, read, usage = "finished", None, [], None, None
        try:
            self._evaluate()
            outputs = self._save_all()
            usage, read = (
                self._usage(outputs),
                self._inputs(),
            )  # in that order: checksums are not the run's work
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
        steps = self.trace.steps(self.graph, self.twins, error, complete=status == "finished")
        narrowed = {node: each.summary() for node, each in self.workspace.touched.items() if each.files}
        times = [time for touched in self.workspace.touched.values() for time in touched.times]
        return Run(
            self.order.id,
            self.order.user,
            self.order.process,
            self.order.parameters,
            status,
            self.trace.started,
            self.trace.now(),
            [replace(step, narrowed_to=narrowed.get(step.id)) for step in steps],
            error,
            read,
            outputs,
            (min(times).gregorian(), max(times).gregorian()) if times else None,
            self.library.found,
            self.order.catalog.data,
            self.order.default_format,
            self.workspace.sources_read(),
            self.workspace.udfs.used(),
            usage,
            self.workspace.seed,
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
        cubes = [save.data for save in saves if isinstance(save.data, Cube)]
        monitor = self.monitor.part(0, 1, 0.9)  # the rest is for writing
        results = compute_all(cubes, self.trace, monitor, self.order.tuning, self.scratch)
        outputs = [output for save in saves for output in self._save(save, results)]
        for node, touched in self.workspace.touched.items():
            if touched.files:
                self.monitor.log("info", f"Node '{node}' read {touched}.")
        return outputs

    def _save(self, save: Save, results: Iterator[np.ndarray]) -> list[Output]:
        with self.trace.at(save.node):
            values = next(results) if isinstance(save.data, Cube) else None
        self.monitor.check()
        with self.trace.at(save.node, working=True):
            files = save.format.write(save.data, values, self.scratch / save.stem, save.options)
            media_type, crc = (
                save.format.media_type,
                None if values is None else fingerprint(save.data, values),
            )
            return [
                Output(file, media_type, file.path.stat().st_size, sha256(file.path), save.node, crc)
                for file in files
            ]

    def _publish(self, output: Output) -> Output:
        path = output.file.path.replace(self.order.folder / output.file.path.name)
        return replace(output, file=replace(output.file, path=path))

    def _inputs(self) -> list[Input]:
        return inputs(self.workspace.touched, self.workspace.reading, self.order.checksum_cache)

    def _compute_ahead(self, cube: Cube) -> np.ndarray:
        """What the node then does with the values is work on the data too."""
        values = compute(cube, self.trace, Monitor(stop=self.monitor.stop), self.order.tuning, self.scratch)
        self.trace.resume(unless=self.workspace.udfs.nodes)  # a UDF is timed by its session
        return values
