"""What a run takes of its process, as the system counts it. Only Linux counts all of it."""

import re
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path

from lineo.record import Usage

_SELF = Path("/proc/self")


class Meter:
    def __init__(self) -> None:
        with suppress(OSError):  # a warm worker's peak would otherwise be that of its largest job so far
            (_SELF / "clear_refs").write_text("5")
        self._cpu, self._read = time.process_time(), _figure("io", "rchar")

    def usage(self, fetched: int, written: int) -> Usage:
        read = _figure("io", "rchar")
        peak = _figure("status", "VmHWM") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Usage(
            round(time.process_time() - self._cpu, 6),
            peak * (1 if sys.platform == "darwin" else 1024),
            None if read is None or self._read is None else read - self._read,
            fetched,
            written,
        )


def _figure(file: str, name: str) -> int | None:
    with suppress(OSError):
        if found := re.search(rf"{name}:\s*(\d+)", (_SELF / file).read_text()):
            return int(found[1])
    return None
