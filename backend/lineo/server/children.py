"""Child processes that start warm and never outlive their parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.process import BaseProcess

from lineo.server.temporary import TemporaryFolders


class Children:
    """They are forked, so the parent must have only imported: no threads, no open database, no data."""

    def __init__(self) -> None:
        self._lifeline, self._parents_end = os.pipe()
        self.folders = TemporaryFolders()

    def start(self, target: Callable[[], object]) -> BaseProcess:
        gc.freeze()  # or the child's first full collection walks, and so copies, all that was imported
        child = multiprocessing.get_context("fork").Process(target=self._main, args=(target,))
        child.start()
        # Its own group, so that Ctrl-C reaches only the parent and a kill takes the child's children too.
        with suppress(ProcessLookupError, PermissionError):
            os.setpgid(child.pid or 0, 0)
        return child

    def _main(self, target: Callable[[], object]) -> None:
        os.setpgid(0, 0)
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)
        os.close(self._parents_end)
        threading.Thread(target=self._die_with_parent, daemon=True).start()
        self.folders.enter()
        target()

    def _die_with_parent(self) -> None:
        os.read(self._lifeline, 1)  # returns when the parent's end closes, however it died
        os.killpg(0, signal.SIGKILL)


def kill(child: BaseProcess) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid or 0, signal.SIGKILL)
    child.join()
