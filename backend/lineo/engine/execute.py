"""One run: a process in, data files and a record out."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from lineo import formats
from lineo.catalog.folders import Catalog
from lineo.engine.compute import compute
from lineo.engine.evaluate import Evaluator
from lineo.engine.monitor import Canceled, Monitor
from lineo.engine.trace import Trace, blame
from lineo.engine.tuning import Tuning
from lineo.engine.workspace import Save, Workspace
from lineo.graph.check import faults
from lineo.graph.model import Graph, Parameter
from lineo.graph.parse import parameter_defaults, parse
from lineo.graph.twins import twins
from lineo.record import Input, Output, Run
from lineo.sources.access import Access
from lineo.sources.files import File, checksums, sha256, unreadable
from lineo.sources.reading import Reading
from lineo.sources.remote import Remote
from lineo_processes.cubes.cube import Cube
from lineo_processes.errors import OpenEOError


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


def execute(order: Order, monitor: Monitor) -> Run:
    """A fault or a stop ends up in the record, and leaves no data file."""
    order.folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".partial-", dir=order.folder) as scratch,
        Reading(order.tuning.direct_decoding, order.access.including(*order.catalog.data)) as reading,
    ):
        return _Execution(order, monitor, reading, Path(scratch)).run()


class _Execution:
    def __init__(self, order: Order, monitor: Monitor, reading: Reading, scratch: Path) -> None:
        self.order, self.monitor, self.scratch = order, monitor, scratch
        self.trace = Trace()
        ahead = partial(
            compute,
            trace=self.trace,
            monitor=Monitor(stop=monitor.stop),
            tuning=order.tuning,
            scratch=scratch,
        )
        self.workspace = Workspace(order.catalog, reading, monitor, ahead)
        self.workspace.udfs.scratch = scratch
        self.graph = Graph((), "")
        self.twins: dict[str, str] = {}

    def run(self) -> Run:
        status, error, outputs, inputs = "finished", None, [], None
        try:
            self._evaluate()
            outputs = self._save_all()
            inputs = self._inputs()
            for each in inputs:
                if each.sha256 is None and isinstance(each.path, Path):
                    raise blame(unreadable(each.path, "it changed while the job ran"), each.nodes[0])
            outputs = [self._publish(output) for output in outputs]
        except Canceled:
            status, outputs = "canceled", []
        except Exception as fault:
            status, error, outputs = "error", blame(fault, None), []
        if inputs is None:
            inputs = self._inputs()
        times = [time for touched in self.workspace.touched.values() for time in touched.times]
        return Run(
            self.order.id,
            self.order.user,
            self.order.process,
            self.order.parameters,
            status,
            self.trace.started,
            self.trace.now(),
            self.trace.steps(self.graph, self.twins, error, complete=status == "finished"),
            error,
            inputs,
            outputs,
            (min(times).gregorian(), max(times).gregorian()) if times else None,
        )

    def _evaluate(self) -> None:
        self.graph = parse(self.order.process)
        for fault in faults(self.graph):
            raise fault
        if self.order.tuning.merge_twins:
            self.twins = twins(self.graph)
        defaults = parameter_defaults(self.order.process)
        known = defaults.keys() | {each.name for node in self.graph.walk() for each in node.holds(Parameter)}
        for name in self.order.parameters.keys() - known:
            raise OpenEOError("ProcessParameterUnsupported", f"The process uses no parameter '{name}'.")
        parameters = defaults | self.order.parameters
        for fault in self.workspace.udfs.faults(self.graph, parameters):
            raise fault
        result = Evaluator(self.workspace, self.trace, self.monitor, self.twins).graph(self.graph, parameters)
        self.trace.add_work({node: [seconds, 0] for node, seconds in self.workspace.udfs.seconds.items()})
        if not self.workspace.saves:
            with self.trace.at(self.graph.result):
                self.workspace.save(result, self.order.default_format or formats.suitable(result).name, {})

    def _save_all(self) -> list[Output]:
        outputs = [
            output for done, save in enumerate(self.workspace.saves) for output in self._save(save, done)
        ]
        for node, touched in self.workspace.touched.items():
            if touched.files:
                self.monitor.log("info", f"Node '{node}' read {touched}.")
        return outputs

    def _save(self, save: Save, done: int) -> list[Output]:
        values = None
        if isinstance(save.data, Cube):
            monitor = self.monitor.part(done, len(self.workspace.saves), 0.9)  # the rest is for writing
            with self.trace.at(save.node):
                values = compute(save.data, self.trace, monitor, self.order.tuning, self.scratch)
        self.monitor.check()
        with self.trace.at(save.node, working=True):
            files = save.format.write(save.data, values, self.scratch / save.stem, save.options)
            media_type = save.format.media_type
            return [
                Output(file, media_type, file.path.stat().st_size, sha256(file.path), save.node)
                for file in files
            ]

    def _publish(self, output: Output) -> Output:
        path = output.file.path.replace(self.order.folder / output.file.path.name)
        return replace(output, file=replace(output.file, path=path))

    def _inputs(self) -> list[Input]:
        readers: dict[File | Remote, dict[str, None]] = defaultdict(dict)
        members = self.workspace.reading.members
        for node, touched in self.workspace.touched.items():
            for file in (
                each for whole in touched.files | touched.companions for each in members.get(whole, [whole])
            ):
                readers[file][node] = None
        files = sorted(file for file in readers if isinstance(file, File) and file.inode)
        sums = checksums(files, self.order.checksum_cache) if files else {}
        remotes = sorted((file for file in readers if isinstance(file, Remote)), key=lambda file: file.path)
        return [
            *(Input(file.path, file.size, sums.get(file), tuple(readers[file])) for file in files),
            *(Input(file.path, file.size, file.sha256, tuple(readers[file]), file.etag) for file in remotes),
        ]
