"""Where tasks run: in this process, or in several of their own."""

import multiprocessing
import os
import queue
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol, Self

from lineo.engine.execute import Order
from lineo.engine.monitor import Monitor
from lineo.engine.tuning import Tuning
from lineo.production.task import Assignment, perform
from lineo.run import local_order


class Pool(Protocol):
    def __enter__(self) -> Self: ...

    def __exit__(self, *_: object) -> None: ...

    def room(self) -> int:
        """How many tasks it takes at once."""

    def submit(self, assignment: Assignment) -> "Future[str | None]": ...


class Here:
    """One task at a time, on all of a job's threads."""

    def __init__(self, order: Order, monitor: Monitor) -> None:
        self._order, self._monitor = order, Monitor(stop=monitor.stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def room(self) -> int:
        return 1

    def submit(self, assignment: Assignment) -> "Future[str | None]":
        future: Future[str | None] = Future()
        try:
            future.set_result(perform(assignment, self._order, self._monitor))
        except OSError as error:
            future.set_exception(error)
        return future


class Processes:
    """Each has an executor of its own, or its death would fail the tasks of the others too."""

    def __init__(self, order: Callable[[], Order], count: int) -> None:
        context = multiprocessing.get_context("forkserver")
        self._new = partial(ProcessPoolExecutor, 1, context, _begin, (order,))
        self._count, self._idle = count, queue.SimpleQueue[ProcessPoolExecutor]()
        for _ in range(count):
            self._idle.put(self._new())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in multiprocessing.active_children():  # a task loses nothing by it but its time
            child.kill()

    def room(self) -> int:
        return self._count

    def submit(self, assignment: Assignment) -> "Future[str | None]":
        executor, outcome = self._idle.get(), Future[str | None]()

        def release(future: Future) -> None:
            is_dead = isinstance(error := future.exception(), BrokenProcessPool)
            self._idle.put(self._new() if is_dead else executor)
            if is_dead:
                outcome.set_result("The task's process died. It may have run out of memory.")
            else:
                outcome.set_exception(error) if error else outcome.set_result(future.result())

        try:
            executor.submit(_perform, assignment).add_done_callback(release)
        except BrokenProcessPool:  # it died while idle
            self._idle.put(self._new())
            return self.submit(assignment)
        return outcome


def own_order(process: Any, data: Sequence[Path], tuning: Tuning) -> Order:
    return replace(local_order(process, data, Path()), tuning=tuning)


_orders: list[Order] = []  # in a child: the one that all its tasks start from


def _begin(order: Callable[[], Order]) -> None:
    def follow() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    threading.Thread(target=follow, daemon=True).start()
    _orders.append(order())


def _perform(assignment: Assignment) -> str | None:
    return perform(assignment, _orders[0], Monitor())
