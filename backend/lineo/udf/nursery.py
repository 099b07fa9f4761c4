"""A process that has imported what UDFs need, and forks a new process for each that asks.

It starts fresh, has no threads and runs no user's code, so it can serve one job after another. Each fork is
a keeper, which forks the UDF's process, tells how that ended, and kills it once the job lets go or dies.
"""

import gc
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from lineo.udf.inside import serve, warm_up
from lineo.udf.preloading import REQUEST_BYTES, preload


def main() -> None:
    requests = socket.socket(fileno=int(sys.argv[1]))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that keepers need no waiting for
    warm_up()
    while (received := socket.recv_fds(requests, REQUEST_BYTES, 3))[1]:
        request, ends, *_ = received
        preload(request)
        gc.freeze()
        _fork(partial(_keep, *ends), closing=requests.fileno())
        for end in ends:
            os.close(end)
    os._exit(0)


def _fork(target: Callable[[], None], closing: int) -> int:
    if pid := os.fork():
        return pid
    try:
        os.close(closing)
        target()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _keep(channel: int, output: int, lifeline: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    folder = tempfile.mkdtemp(prefix="lineo-udf-")

    def live() -> None:
        os.setpgid(0, 0)  # so that whatever it starts is killed with it
        os.chdir(folder)
        serve(channel, output)

    def kill() -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)

    def watch() -> None:
        with suppress(OSError):
            os.read(lifeline, 1)
        kill()

    pid = _fork(live, closing=lifeline)
    with suppress(OSError):
        os.setpgid(pid, pid)  # here too, since the kill may come first
    os.close(channel)
    os.close(output)
    threading.Thread(target=watch, daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    kill()
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        os.write(lifeline, str(code).encode())


if __name__ == "__main__":
    main()
