"""What a task knows of the dask worker that it runs on."""

import platform
import threading
from dataclasses import replace

from distributed import get_worker
from distributed.worker import thread_state

from lineo.engine.order import Order
from lineo.memory import LEAST, budget
from lineo.provenance.environment import software
from lineo.record import Worker
from lineo_processes.errors import OpenEOError


def on_this_worker(order: Order) -> Order:
    """The order for one task: it names the worker, and keeps to one thread and that thread's memory."""
    worker = get_worker()
    threads, limit = worker.state.nthreads, worker.memory_manager.memory_limit
    # Half, since dask begins to spill at 60% of the limit, and finished pieces wait there too.
    share = max((limit // 2 if limit else budget()) // threads, LEAST)
    tuning = replace(order.tuning, threads=1, memory=min(share, order.tuning.memory))
    named = Worker(str(worker.name), worker.address, platform.node(), threads)
    return replace(order, tuning=tuning, scheduler=None, worker=named)


def check_software(expected: dict[str, str]) -> None:
    """The record states one version of each library, and another could give other values."""
    own = software()
    if others := [
        f"{name} {own.get(name)}, not {its}" for name, its in expected.items() if own.get(name) != its
    ]:
        message = f"The dask worker {get_worker().address} has {'; '.join(others)}. Install the same there."
        raise OpenEOError("ClusterUnavailable", message)


class Unwanted(threading.Event):
    """For a `Monitor`. It is set for a task that was canceled, or whose client has died.

    dask only marks such a task, since it cannot stop a thread.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tasks = get_worker().state.tasks

    def is_set(self) -> bool:
        task = self._tasks.get(getattr(thread_state, "key", ""))
        return task is not None and task.state == "cancelled"
