"""A question about a finished job's pixel. It runs a graph, so it waits in the synchronous lane too."""

import json
import shutil
from typing import Any

from lineo.engine.execute import Order
from lineo.engine.monitor import Canceled, Monitor
from lineo.engine.trace import blame
from lineo.jobs.desk import Desk
from lineo.jobs.job import SYNC, Job
from lineo.jobs.queue import Queue
from lineo.provenance.recorded import read
from lineo.replay.explain.answer import explain
from lineo.replay.explain.place import Question
from lineo.store.home import Home

ANSWER = "explanation.json"


def ask(desk: Desk, about: Job, question: Question) -> Job:
    options = {"job": about.id, "attempt": about.attempt, "question": question}
    return desk.create(about.owner, SYNC, {}, options=options, log_level="error")


def is_question(job: Job) -> bool:
    """It has no process, as no job that a user submits can."""
    return not job.process


def answer(job: Job, order: Order, home: Home, monitor: Monitor, queue: Queue) -> None:
    status, error = "finished", dict[str, Any]()
    try:
        recorded = read(home.results(job.options["job"], job.options["attempt"]))
        found = explain(recorded, order, Question(*job.options["question"]), monitor)
        (order.folder / ANSWER).write_text(json.dumps(found))
    except Canceled:
        status = "canceled"
    except Exception as fault:
        blamed = blame(fault, None)
        status, error = "error", {"code": blamed.code, "message": str(blamed)}
    if not queue.end(job, status, [], error or None):
        shutil.rmtree(home.job_folder(job.id), ignore_errors=True)
