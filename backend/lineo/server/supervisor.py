"""Keeps the API and the workers alive, and settles the jobs of those that die."""

import logging
import signal
import socket
import time
import uuid
from collections.abc import Callable
from functools import partial
from multiprocessing.process import BaseProcess

from sqlalchemy.exc import OperationalError

from lineo.api import create_app
from lineo.auth.accounts import ADMIN, Accounts
from lineo.catalog.folders import Catalog
from lineo.jobs.allowance import Stopwatch
from lineo.jobs.bells import Bells
from lineo.jobs.endings import recover
from lineo.jobs.job import BATCH, SYNC, TILES
from lineo.jobs.queue import Queue
from lineo.jobs.worker import work
from lineo.server.children import Children, kill
from lineo.server.http import serve_http
from lineo.server.settings import Settings
from lineo.server.warming import compile_kernels, warm_up
from lineo.store.home import Home

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_GRACE_SECONDS = 1  # for a job to stop by itself, which leaves the fuller provenance


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    listener = socket.create_server((settings.host, settings.port), family=family)
    # Or a reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    home = Home(settings.home).reserve().prepare()
    if password := Accounts(home.database).ensure_admin(settings.password):
        announce(f"Log in as '{ADMIN}' with the password {password} (it is shown only this once)")
    host = f"[{settings.host}]" if family == socket.AF_INET6 else settings.host
    supervisor = _Supervisor(settings, home, listener)
    # Noted and not raised: an exception could be lost inside numba's compiler, or cut a fork in half.
    received: list[int] = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, _: received.append(number))
    try:
        supervisor.start_api()
        announce(f"Lineo is serving at http://{host}:{listener.getsockname()[1]}")
        supervisor.start_workers()
        while not received:
            supervisor.tick()
            time.sleep(_TICK_SECONDS)
    finally:
        supervisor.shut_down()


class _Supervisor:
    def __init__(self, settings: Settings, home: Home, listener: socket.socket) -> None:
        self._settings, self._home, self._listener = settings, home, listener
        self._catalog = Catalog(settings.data, home.index)
        self._queue = Queue(home.database, Bells())
        self._children = Children()
        self._stopwatch = Stopwatch()
        self._api: BaseProcess | None = None
        self._compiler: BaseProcess | None = None
        self._workers: dict[str, tuple[str, BaseProcess]] = {}  # by name: the lane and the process

    def start_api(self) -> None:
        app = partial(
            create_app,
            self._home,
            self._catalog,
            self._queue.bells,
            self._settings.link_lifetime,
            self._settings.allowed,
            login=self._settings.login,
            quota=self._settings.quota,
        )
        self._api = self._fork(partial(serve_http, self._listener, app, self._settings.public_url))

    def start_workers(self) -> None:
        if not warm_up():
            self._compiler = self._fork(compile_kernels)
        for lane in [SYNC, TILES] * max(self._settings.workers, 1) + [BATCH] * self._settings.workers:
            self._start_worker(lane)

    def _start_worker(self, lane: str) -> None:
        name = uuid.uuid4().hex
        allowed, memory = self._settings.allowed, self._settings.memory
        loop = partial(work, name, lane, self._home, self._catalog, allowed, self._queue, memory)
        self._workers[name] = lane, self._fork(loop)

    def _fork(self, target: Callable[[], object]) -> BaseProcess:
        self._home.database.dispose()  # an SQLite connection must not cross a fork
        return self._children.start(target)

    def tick(self) -> None:
        if self._compiler and not self._compiler.is_alive():
            self._compiler = None
        if self._api and not self._api.is_alive():
            kill(self._api)
            self.start_api()
        try:
            self._kill_stuck_workers()
            self._replace_dead_workers()
            for job in self._queue.running():
                if job.worker not in self._workers and (job.lease or 0) < time.time():
                    recover(job, "The server or worker that ran the job has gone.", self._home, self._queue)
        except OperationalError as error:  # such as a full disk, which may pass
            logger.error("The database cannot be used: %s", error.orig)

    def _kill_stuck_workers(self) -> None:
        for job in self._queue.running():
            if job.worker in self._workers and job.stopping and job.updated + _GRACE_SECONDS < time.time():
                kill(self._workers[job.worker][1])
        own = [job for job in self._queue.running() if job.worker in self._workers]
        for job, late in self._stopwatch.overdue(own):
            kill(self._workers[str(job.worker)][1])
            recover(job, "", self._home, self._queue, error=late)

    def _replace_dead_workers(self) -> None:
        for name, (lane, process) in list(self._workers.items()):
            if process.is_alive():
                continue
            kill(process)
            code = process.exitcode or 0
            cause = f"signal {-code}" if code < 0 else f"exit code {code}"
            hint = " It may have run out of memory." if code == -signal.SIGKILL else ""
            self._release(name, f"The job's worker died ({cause}).{hint}", counts=True)
            self._start_worker(lane)

    def _release(self, name: str, reason: str, counts: bool) -> None:
        for job in self._queue.running():
            if job.worker == name:
                recover(job, reason, self._home, self._queue, counts)
        del self._workers[name]

    def shut_down(self) -> None:
        workers = [process for _, process in self._workers.values()]
        for process in filter(None, [self._api, self._compiler, *workers]):
            kill(process)
        for name in list(self._workers):
            self._release(name, "The server was stopped during the job.", counts=False)
