"""How a run reports to whoever started it, and how they stop it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace


class Canceled(BaseException):
    """Not an Exception, so that nothing mistakes it for a fault of the node in hand."""


@dataclass(frozen=True)
class Monitor:
    log: Callable[[str, str], None] = lambda level, message: None
    progress: Callable[[float], None] = lambda share: None  # from 0 to 1
    stop: threading.Event = field(default_factory=threading.Event)
    resolved: Callable[[dict], None] = lambda stored_processes: None  # once the graph is parsed

    def check(self) -> None:
        if self.stop.is_set():
            raise Canceled

    def part(self, done: float, parts: float, length: float = 1) -> "Monitor":
        """For one piece of the work, whose own progress runs from 0 to 1."""
        return replace(self, progress=lambda share: self.progress((done + share * length) / parts))
