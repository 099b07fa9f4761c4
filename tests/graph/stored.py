"""Running graphs that call stored processes, with no server."""

from lineo.catalog.folders import Catalog
from lineo.engine.evaluate import Evaluator
from lineo.engine.library import Library
from lineo.engine.monitor import Monitor
from lineo.engine.trace import Trace
from lineo.engine.workspace import Workspace
from lineo.graph.check import faults
from lineo.graph.parse import parse
from lineo.graph.twins import twins
from lineo.sources.access import Access
from lineo.sources.reading import Reading
from lineo_processes.cubes.cube import Cube
from tests.support import TINY, Call, parameter, process, values

P, X = parameter("p"), parameter("x")


def stored(call, /, **parameters):
    """Each keyword is a parameter, with the other fields of its declaration."""
    return process(call) | {"parameters": [{"name": name, **each} for name, each in parameters.items()]}


def in_namespace(namespace, call):
    graph = process(call)
    list(graph["process_graph"].values())[-1]["namespace"] = namespace
    return graph


def owning(processes):
    return Access(stored_process=processes.get)


def result(call, processes, tuning=TINY):
    cubes = {}
    with Reading(access=owning(processes)) as reading:
        submitted = process(call, cubes) if isinstance(call, Call) else call
        graph = parse(submitted, Library(reading, Monitor()).find)
        for fault in faults(graph):
            raise fault
        repeated = twins(graph) if tuning.merge_twins else {}
        value = Evaluator(Workspace(Catalog([]), reading, Monitor()), Trace(), Monitor(), repeated).graph(
            graph, cubes
        )
        return values(value, tuning).values if isinstance(value, Cube) else value


PLUS_ONE = stored(Call("add", x=P, y=1), p={"schema": {"type": "number"}})
