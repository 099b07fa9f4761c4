"""Does the tasks that a product lacks. One failure stops no other task."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

from lineo.engine.monitor import Canceled, Monitor
from lineo.production.documents import write_plan, write_standing
from lineo.production.ledger import Ledger
from lineo.production.plan import Task
from lineo.production.pools import Pool
from lineo.production.task import Assignment
from lineo.record import Run
from lineo_processes.errors import OpenEOError, listing

RETRIES = 2
_PAUSE_SECONDS = 0.5  # before the first retries; it doubles
_NEWS_SECONDS = 1  # at least, between two versions of the collection


@dataclass(frozen=True)
class Outcome:
    record: Run  # of the product
    finished: int
    skipped: int  # as they were up to date
    failed: list[str]


def produce(
    ledger: Ledger,
    tasks: Sequence[Task],
    pool: Callable[[int], Pool],
    monitor: Monitor,
    retries: int = RETRIES,
    settled: Callable[[int, int], None] = lambda done, due: None,
) -> Outcome:
    """`pool` is opened for so many tasks, if any are due."""
    plan, order, now = ledger.plan, ledger.plan.order, datetime.now(UTC)
    run = Run(order.id, order.user, order.process, order.parameters, "finished", now, now, [])
    run = replace(run, stored_processes=plan.stored_processes, data=order.catalog.data)
    write_plan(plan, ledger.folder)
    ledger.look(plan.tasks)
    due = [task for task in tasks if task.id not in ledger.items]
    done, fault = 0, None
    settled(done, len(due))
    try:
        next_news = 0.0
        for more in _settle(ledger, due, pool, monitor, retries) if due else ():
            settled(done := done + more, len(due))
            if (start := time.monotonic()) > next_news:
                write_standing(ledger, run, final=False)
                next_news = time.monotonic() + max(_NEWS_SECONDS, 50 * (time.monotonic() - start))
    except Canceled:
        run = replace(run, status="canceled")
    except OpenEOError as error:  # such as a cluster that is gone
        fault = error
    ledger.look(
        task for task in plan.tasks if task.id not in ledger.items
    )  # other processes may have done some
    failed = [task.id for task in due if task.id in ledger.errors]
    if run.status != "canceled" and (fault := fault or _fault(ledger, tasks, failed)):
        run = replace(run, status="error", error=fault)
    run = replace(run, end=datetime.now(UTC), steps=ledger.steps())
    write_standing(ledger, run, final=True)
    ledger.folder.tidy()
    return Outcome(run, sum(task.id in ledger.items for task in due), len(tasks) - len(due), failed)


def _settle(
    ledger: Ledger, due: list[Task], opening: Callable[[int], Pool], monitor: Monitor, retries: int
) -> Iterator[int]:
    """Yields now and then how many more tasks have finished or failed for good. Retries come last."""
    yield 0
    with opening(len(due)) as pool:
        for attempt in range(retries + 1):
            if attempt and due:
                monitor.stop.wait(_PAUSE_SECONDS * 2 ** min(attempt - 1, 6))
            again = []
            for task, error in _attempts(ledger, due, pool, monitor):
                ledger.settle(task, error)
                if task.id in ledger.errors and attempt < retries:
                    again.append(task)
                    yield 0
                    continue
                if task.id in ledger.errors:
                    monitor.log("error", f"Task {task.id} failed. {ledger.errors[task.id]}")
                yield 1
            due = again


def _attempts(
    ledger: Ledger, due: list[Task], pool: Pool, monitor: Monitor
) -> Iterator[tuple[Task, str | None]]:
    waiting, running = iter(due), dict[Future, Task]()
    while True:
        monitor.check()
        for task in islice(waiting, max(pool.room() - len(running), 0)):
            running[pool.submit(Assignment.of(task, ledger.plan, ledger.folder))] = task
        if not running:
            return
        for future in wait(running, 0.2, FIRST_COMPLETED).done:
            task = running.pop(future)
            try:
                error = future.result()
            except Exception as death:  # of its process, or a full disk: the task could not say so itself
                ledger.folder.note(task.id, error := f"{death} [{type(death).__name__}]")
            yield task, error


def _fault(ledger: Ledger, tasks: Sequence[Task], failed: list[str]) -> OpenEOError | None:
    if failed:
        message = f"{len(failed):,} of {len(tasks):,} tasks failed: {listing(failed, 3)}."
        return OpenEOError("TasksFailed", f"{message} {ledger.errors[failed[0]]}")
    # No task may have come to it, since nothing tells which tiles it is for.
    periods = {task.period for task in tasks}
    is_all = len(tasks) == len(ledger.plan.tasks)
    return next((error for period, error in ledger.plan.when.damaged if is_all or period in periods), None)
